// One-sided access in every kind of epoch, on the teams' own windows and on shared ones.
#include "threads.h"
#include <stddef.h>

#define SLOT 70000
#define SUMS 40

struct exposed {
    int64_t tickets, swapped, guarded, sums[SUMS];
    double halves[SUMS];
    char slots[][SLOT];
};

enum flavor { ALLOCATED, CREATED, DYNAMIC, FLAVORS };
enum epoch { FENCE, PSCW, LOCK, LOCK_ALL, EPOCHS };

struct window {
    MPI_Win win;
    enum flavor flavor;
    struct exposed *local;
    MPI_Aint bases[MOST_RANKS];
    // What this rank has added at each target, and the sum of the tickets that it drew there.
    struct tally {
        _Atomic int64_t tickets, drawn, swapped, guarded, sums[SUMS];
    } tallies[MOST_RANKS];
    pthread_mutex_t lockers[MOST_RANKS]; // A process locks a target only once at a time.
};

#define PLACE(window, target, field) ((window)->bases[target] + offsetof(struct exposed, field))

static struct window open_to_all[FLAVORS], lockable[2], of_crews[THREADS / CREW];
static _Thread_local struct window own;

static void window_open(struct window *window, enum flavor flavor, int slots, MPI_Comm comm)
{
    MPI_Aint bytes = (MPI_Aint)(sizeof(struct exposed) + (size_t)slots * SLOT), base = 0;
    memset(window, 0, sizeof *window);
    window->flavor = flavor;
    if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &window->local, &window->win);
    } else if (flavor == CREATED) {
        window->local = test_alloc(bytes);
        MPI_Win_create(window->local, bytes, 1, MPI_INFO_NULL, comm, &window->win);
    } else {
        window->local = test_alloc(bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window->win);
        MPI_Win_attach(window->win, window->local, bytes);
        MPI_Get_address(window->local, &base);
    }
    window->win = MPI_Win_fromint(MPI_Win_toint(window->win));
    for (int target = 0; target < size; target++)
        CHECK_EQ(pthread_mutex_init(&window->lockers[target], NULL), 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window->win);
    memset(window->local, 0, sizeof *window->local);
    MPI_Win_unlock(rank, window->win);
    MPI_Allgather(&base, 1, MPI_AINT, window->bases, 1, MPI_AINT, comm);
}

// No update was lost, and no ticket was drawn twice.
static void window_close(struct window *window, MPI_Comm comm)
{
    struct {
        int64_t tickets, drawn, swapped, guarded, sums[SUMS];
    } total;
    MPI_Reduce_scatter_block(window->tallies, &total, sizeof total / 8, MPI_INT64_T, MPI_SUM, comm);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window->win);
    CHECK_EQ(window->local->tickets, total.tickets);
    CHECK_EQ(total.drawn, total.tickets * (total.tickets - 1) / 2);
    CHECK_EQ(window->local->swapped, total.swapped);
    CHECK_EQ(window->local->guarded, total.guarded);
    for (int at = 0; at < SUMS; at++) {
        CHECK_EQ(window->local->sums[at], total.sums[at]);
        CHECK_NEAR(2 * window->local->halves[at], (double)total.sums[at], 0);
    }
    MPI_Win_unlock(rank, window->win);
    if (window->flavor == DYNAMIC)
        MPI_Win_detach(window->win, window->local);
    MPI_Win_free(&window->win);
    if (window->flavor != ALLOCATED)
        free(window->local);
}

void windows_open(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        window_open(&open_to_all[flavor], flavor, size * THREADS, MPI_COMM_WORLD);
        MPI_Win_lock_all(0, open_to_all[flavor].win);
    }
    for (int at = 0; at < 2; at++) {
        window_open(&lockable[at], at ? CREATED : ALLOCATED, 0, MPI_COMM_WORLD);
        window_open(&of_crews[at], at ? CREATED : ALLOCATED, CREW, MPI_COMM_WORLD);
    }
}

void windows_join(void)
{
    window_open(&own, (enum flavor)(me.thread % FLAVORS), 1, me.comm);
}

void windows_leave(void)
{
    window_close(&own, me.comm);
}

void windows_close(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        MPI_Win_unlock_all(open_to_all[flavor].win);
        window_close(&open_to_all[flavor], MPI_COMM_WORLD);
    }
    for (int at = 0; at < 2; at++) {
        window_close(&lockable[at], MPI_COMM_WORLD);
        window_close(&of_crews[at], MPI_COMM_WORLD);
    }
}

static MPI_Aint slot_at(const struct window *window, int target, int slot)
{
    return (MPI_Aint)PLACE(window, target, slots) + (MPI_Aint)slot * SLOT;
}

// The operands and results of updates, which last until the updates are complete.
struct update {
    int64_t one, ticket, addends[SUMS], before[SUMS];
    double halves[SUMS];
};

// Mostly of single words, which adapters and processors can both do, racing the arrays.
static void update_start(struct update *update, struct window *window, int target)
{
    int first = (int)rng_size(&me.own_rng, SUMS - 1);
    int count = rng_one_in(&me.own_rng, 3) ? SUMS - first : 1;
    update->one = 1;
    MPI_Fetch_and_op(&update->one, &update->ticket, MPI_INT64_T, target,
                     PLACE(window, target, tickets), MPI_SUM, window->win);
    for (int at = 0; at < count; at++) {
        update->addends[at] = rng_below(&me.own_rng, 1000);
        update->halves[at] = (double)update->addends[at] / 2;
        window->tallies[target].sums[first + at] += update->addends[at];
    }
    MPI_Aint sums = PLACE(window, target, sums) + 8 * first;
    if (rng_one_in(&me.own_rng, 2))
        MPI_Accumulate(update->addends, count, MPI_INT64_T, target, sums, count, MPI_INT64_T,
                       MPI_SUM, window->win);
    else
        MPI_Get_accumulate(update->addends, count, MPI_INT64_T, update->before, count, MPI_INT64_T,
                           target, sums, count, MPI_INT64_T, MPI_SUM, window->win);
    MPI_Accumulate(update->halves, count, MPI_DOUBLE, target,
                   PLACE(window, target, halves) + 8 * first, count, MPI_DOUBLE, MPI_SUM,
                   window->win);
}

static void update_finish(const struct update *update, struct window *window, int target)
{
    window->tallies[target].tickets++;
    window->tallies[target].drawn += update->ticket;
}

static MPI_Group group_of(MPI_Win win, int member)
{
    MPI_Group all, one;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

// An epoch in which each rank accesses one other, or itself.
struct round {
    struct window *window;
    enum epoch epoch;
    int to, from;
};

static struct round draw_round(struct window *window, struct rng *rng)
{
    int distance = (int)rng_below(rng, size);
    return (struct round){window, (enum epoch)rng_below(rng, EPOCHS), (rank + distance) % size,
                          (rank + size - distance) % size};
}

// The barriers are on the calling thread's communicator, so the ranks' callers are one team.
static void epoch_open(struct round round)
{
    MPI_Win win = round.window->win;
    MPI_Barrier(me.comm);
    if (round.epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (round.epoch == PSCW) {
        MPI_Group origin = group_of(win, round.from), target = group_of(win, round.to);
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Group_free(&origin);
        MPI_Group_free(&target);
    } else if (round.epoch == LOCK) {
        MPI_Win_lock(rng_one_in(&me.own_rng, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, round.to, 0,
                     win);
    } else {
        MPI_Win_lock_all(0, win);
    }
}

static void epoch_close(struct round round)
{
    MPI_Win win = round.window->win;
    if (round.epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (round.epoch == PSCW) {
        MPI_Win_complete(win);
        int done = rng_one_in(&me.own_rng, 2);
        if (done)
            MPI_Win_wait(win);
        for (; !done; sched_yield())
            MPI_Win_test(win, &done);
    } else {
        if (round.epoch == LOCK)
            MPI_Win_unlock(round.to, win);
        else
            MPI_Win_unlock_all(win);
        MPI_Barrier(me.comm);
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
        MPI_Win_unlock(rank, win);
        MPI_Barrier(me.comm);
    }
}

static void put_then_get(struct window *window)
{
    struct round round = draw_round(window, &me.team_rng);
    int length = draw_length(&me.team_rng, SLOT);
    uint64_t key = rng_next(&me.team_rng);
    char *bytes = test_alloc(length);
    struct update update;
    pattern_fill(bytes, length, key + rank);
    MPI_Aint slot = slot_at(window, round.to, 0);
    epoch_open(round);
    MPI_Put(bytes, length, MPI_BYTE, round.to, slot, length, MPI_BYTE, window->win);
    update_start(&update, window, round.to);
    epoch_close(round);
    update_finish(&update, window, round.to);
    CHECK_PATTERN(window->local->slots[0], length, key + round.from);

    memset(bytes, 0, length);
    round.epoch = (enum epoch)rng_below(&me.team_rng, EPOCHS);
    epoch_open(round);
    MPI_Datatype type;
    MPI_Type_contiguous(length, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Get(bytes, 1, type, round.to, slot, 1, type, window->win);
    MPI_Type_free(&type);
    epoch_close(round);
    CHECK_PATTERN(bytes, length, key + rank);
    free(bytes);
}

void use_own_window(void)
{
    put_then_get(&own);
}

void use_passing_window(void)
{
    struct window window;
    window_open(&window, (enum flavor)rng_below(&me.team_rng, FLAVORS), 1, collective_comm());
    put_then_get(&window);
    window_close(&window, me.comm);
}

// One member opens the epoch, all put, and another closes it.
void share_epoch(void)
{
    struct window *window = &of_crews[me.crew];
    struct round round = draw_round(window, &me.crew_rng);
    int length = draw_length(&me.crew_rng, SLOT), opener = (int)rng_below(&me.crew_rng, CREW);
    uint64_t key = rng_next(&me.crew_rng) + (uint64_t)me.member * size;
    char *bytes = test_alloc(length);
    struct update update;
    pattern_fill(bytes, length, key + rank);
    meet_crew();
    if (me.member == opener)
        epoch_open(round);
    meet_crew();
    MPI_Put(bytes, length, MPI_BYTE, round.to, slot_at(window, round.to, me.member), length,
            MPI_BYTE, window->win);
    update_start(&update, window, round.to);
    meet_crew();
    if (me.member == (opener + 1) % CREW)
        epoch_close(round);
    meet_crew();
    update_finish(&update, window, round.to);
    CHECK_PATTERN(window->local->slots[me.member], length, key + round.from);
    free(bytes);
}

static void flush(int target, MPI_Win win)
{
    if (rng_one_in(&me.own_rng, 4))
        MPI_Win_flush_all(win);
    else
        MPI_Win_flush(target, win);
}

struct readback start_window_readback(MPI_Request *request)
{
    struct window *window = &open_to_all[rng_below(&me.own_rng, FLAVORS)];
    struct readback data = readback_open(SLOT);
    int target = (int)rng_below(&me.own_rng, size);
    MPI_Aint slot = slot_at(window, target, rank * THREADS + me.thread);
    if (rng_one_in(&me.own_rng, 2)) {
        MPI_Rput(data.bytes, data.length, MPI_BYTE, target, slot, data.length, MPI_BYTE,
                 window->win, request);
        complete(1, request);
    } else {
        MPI_Put(data.bytes, data.length, MPI_BYTE, target, slot, data.length, MPI_BYTE,
                window->win);
        MPI_Win_flush_local(target, window->win);
    }
    memset(data.bytes, 0, data.length);
    flush(target, window->win);
    MPI_Rget(data.bytes, data.length, MPI_BYTE, target, slot, data.length, MPI_BYTE, window->win,
             request);
    return data;
}

void access_shared_window(void)
{
    MPI_Request request;
    struct readback data = start_window_readback(&request);
    complete(1, &request);
    readback_close(data);

    struct window *window = &open_to_all[rng_below(&me.own_rng, FLAVORS)];
    int target = (int)rng_below(&me.own_rng, size);
    MPI_Aint slot = slot_at(window, target, rank * THREADS + me.thread);
    uint64_t words[16], copies[16] = {0};
    pattern_fill(words, sizeof words, rng_next(&me.own_rng));
    for (int at = 0; at < 16; at++)
        MPI_Put(&words[at], 1, MPI_UINT64_T, target, slot + 8 * at, 1, MPI_UINT64_T, window->win);
    flush(target, window->win);
    for (int at = 0; at < 16; at++)
        MPI_Get(&copies[at], 1, MPI_UINT64_T, target, slot + 8 * at, 1, MPI_UINT64_T, window->win);
    flush(target, window->win);
    CHECK_BYTES(copies, words, sizeof words);
}

void update_shared_window(void)
{
    struct window *window = &open_to_all[rng_below(&me.own_rng, FLAVORS)];
    int target = (int)rng_size(&me.own_rng, size - 1);
    struct update updates[3];
    for (size_t at = 0; at < LENGTH(updates); at++)
        update_start(&updates[at], window, target);
    flush(target, window->win);
    for (size_t at = 0; at < LENGTH(updates); at++) {
        CHECK(at == 0 || updates[at].ticket > updates[at - 1].ticket);
        update_finish(&updates[at], window, target);
    }
    for (int64_t expected = -1, found = 0; found != expected;) {
        int64_t next = (expected = found) + 1;
        MPI_Compare_and_swap(&next, &expected, &found, MPI_INT64_T, target,
                             PLACE(window, target, swapped), window->win);
        MPI_Win_flush(target, window->win);
    }
    window->tallies[target].swapped++;
}

// Threads hold the locks of different targets at once, and add to a word that only the lock guards.
void lock_shared_window(void)
{
    struct window *window = &lockable[rng_below(&me.own_rng, LENGTH(lockable))];
    int target = (int)rng_below(&me.own_rng, size);
    int64_t value;
    MPI_Aint place = PLACE(window, target, guarded);
    pthread_mutex_lock(&window->lockers[target]);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    MPI_Get(&value, 1, MPI_INT64_T, target, place, 1, MPI_INT64_T, window->win);
    MPI_Win_flush(target, window->win);
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, target, place, 1, MPI_INT64_T, window->win);
    MPI_Win_unlock(target, window->win);
    pthread_mutex_unlock(&window->lockers[target]);
    window->tallies[target].guarded++;
}
