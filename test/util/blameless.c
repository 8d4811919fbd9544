// A correct program that gives memcheck and the sanitizers every chance to blame it: it receives
// into fresh memory, sends bytes that it never set, and computes while its messages move. With the
// argument "threads" it uses several, and with "spawn COMMAND..." it starts that as a child.
#include "support/mpi_check.h"
#include <pthread.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static const int counts[] = {1, 100, 3000, 40000}; // Of items: one for each protocol.
static int rank, size, left, right;

struct item {
    char mark; // Padding follows.
    long value;
};

static void *fresh(size_t bytes)
{
    void *volatile memory = malloc(bytes); // So that the compiler does not warn of its use.
    CHECK(memory);
    return memory;
}

static struct item *items_from(int owner, int count)
{
    struct item *items = fresh(count * sizeof *items);
    for (int at = 0; at < count; at++) {
        items[at].mark = 'm';
        items[at].value = owner + at;
    }
    return items;
}

static void check_items(struct item *items, int owner, int count)
{
    for (int at = 0; at < count; at++)
        CHECK(items[at].mark == 'm' && items[at].value == owner + at);
    free(items);
}

static long *longs_from(int owner, int count)
{
    long *longs = fresh(count * sizeof *longs);
    for (int at = 0; at < count; at++)
        longs[at] = owner + at;
    return longs;
}

static void check_longs(const long *longs, int owner, int count)
{
    for (int at = 0; at < count; at++)
        CHECK(longs[at] == owner + at);
}

// Long enough for the progress thread to take over.
static void compute(void)
{
    usleep(10000);
}

static void pass_right(const void *out, void *in, int count, MPI_Datatype type)
{
    MPI_Request requests[2];
    CHECK_OK(MPI_Irecv(in, count, type, left, 0, WORLD, &requests[0]));
    CHECK_OK(MPI_Isend(out, count, type, right, 0, WORLD, &requests[1]));
    compute();
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

static MPI_Datatype item_type(void)
{
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct item, value)},
                                    (MPI_Datatype[]){MPI_CHAR, MPI_LONG}, &type));
    CHECK_OK(MPI_Type_commit(&type));
    return type;
}

// Here and below, padding goes first, so that real data then passes where it has lain.
static void messages(int count)
{
    MPI_Datatype type = item_type();
    for (int as_bytes = 1; as_bytes >= 0; as_bytes--) {
        struct item *out = items_from(rank, count), *in = fresh(count * sizeof *in);
        pass_right(out, in, as_bytes ? count * (int)sizeof *in : count, as_bytes ? MPI_BYTE : type);
        check_items(in, left, count);
        free(out);
    }
    long *out = longs_from(rank, 2 * count), *in = fresh(2 * count * sizeof *in);
    pass_right(out, in, 2 * count, MPI_LONG);
    check_longs(in, left, 2 * count);
    free(out);
    free(in);
    CHECK_OK(MPI_Type_free(&type));
}

static void broadcasts(int count, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        struct item *items = rank ? fresh(count * sizeof *items) : items_from(0, count);
        CHECK_OK(MPI_Bcast(items, count * (int)sizeof *items, MPI_BYTE, 0, WORLD));
        check_items(items, 0, count);
    }
    for (int round = 0; round < rounds; round++) {
        long *longs = rank == 1 ? longs_from(1, 2 * count) : fresh(2 * count * sizeof *longs);
        CHECK_OK(MPI_Bcast(longs, 2 * count, MPI_LONG, 1, WORLD));
        check_longs(longs, 1, 2 * count);
        free(longs);
    }
}

static void collectives(int count)
{
    broadcasts(count, count < 1000 ? 70 : 1); // Shared slots change hands after 64 steps.
    long *own = longs_from(rank, count), *all = fresh(size * count * sizeof *all);
    CHECK_OK(MPI_Allgather(own, count, MPI_LONG, all, count, MPI_LONG, WORLD));
    check_longs(all + left * count, left, count);
    free(all);
    long *greatest = fresh(count * sizeof *greatest);
    MPI_Request request;
    CHECK_OK(MPI_Iallreduce(own, greatest, count, MPI_LONG, MPI_MAX, WORLD, &request));
    compute();
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check_longs(greatest, size - 1, count);
    free(greatest);
    free(own);
}

struct window {
    MPI_Win win;
    long *own;
    MPI_Aint start; // Of the right neighbour's part.
    int count;
};

enum epoch { FENCE, POST, LOCK, EPOCHS };

static MPI_Group group_of(int member)
{
    MPI_Group all, one;
    CHECK_OK(MPI_Comm_group(WORLD, &all));
    CHECK_OK(MPI_Group_incl(all, 1, &member, &one));
    CHECK_OK(MPI_Group_free(&all));
    return one;
}

static void sync_own_part(MPI_Win win)
{
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    CHECK_OK(MPI_Win_unlock(rank, win));
}

static void open_epoch(enum epoch epoch, MPI_Win win)
{
    if (epoch == FENCE) {
        CHECK_OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    } else if (epoch == POST) {
        MPI_Group origin = group_of(left), target = group_of(right);
        CHECK_OK(MPI_Win_post(origin, 0, win));
        CHECK_OK(MPI_Win_start(target, 0, win));
        CHECK_OK(MPI_Group_free(&origin));
        CHECK_OK(MPI_Group_free(&target));
    } else {
        sync_own_part(win);
        CHECK_OK(MPI_Barrier(WORLD));
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win));
    }
}

static void close_epoch(enum epoch epoch, MPI_Win win)
{
    if (epoch == FENCE) {
        CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    } else if (epoch == POST) {
        CHECK_OK(MPI_Win_complete(win));
        CHECK_OK(MPI_Win_wait(win));
    } else {
        CHECK_OK(MPI_Win_unlock(right, win));
        CHECK_OK(MPI_Barrier(WORLD));
        sync_own_part(win);
    }
}

static void put_and_get(const struct window *window, enum epoch epoch, int count)
{
    int bytes = count * (int)sizeof(long);
    long *unset = fresh(bytes), *out = longs_from(rank, count), *in = fresh(bytes);
    open_epoch(epoch, window->win);
    CHECK_OK(MPI_Put(unset, bytes, MPI_BYTE, right, window->start, bytes, MPI_BYTE, window->win));
    close_epoch(epoch, window->win);
    memcpy(window->own, unset, bytes);
    open_epoch(epoch, window->win);
    CHECK_OK(MPI_Put(out, count, MPI_LONG, right, window->start, count, MPI_LONG, window->win));
    close_epoch(epoch, window->win);
    check_longs(window->own, left, count);
    open_epoch(epoch, window->win);
    CHECK_OK(MPI_Get(in, count, MPI_LONG, right, window->start, count, MPI_LONG, window->win));
    close_epoch(epoch, window->win);
    check_longs(in, rank, count);
    free(unset);
    free(out);
    free(in);
}

// The unified model lets a rank poll its own part.
static void atomics_and_polling(const struct window *window)
{
    MPI_Win win = window->win;
    long *old = fresh(2 * sizeof *old), one = 1, last = -1, expected = rank + 1;
    CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPI_Fetch_and_op(&one, &old[0], MPI_LONG, right, window->start, MPI_SUM, win));
    CHECK_OK(MPI_Compare_and_swap(&one, &expected, &old[1], MPI_LONG, right, window->start, win));
    CHECK_OK(MPI_Win_flush(right, win));
    check_longs(old, rank, 2);
    if (rank == 0)
        compute();
    CHECK_OK(MPI_Put(&last, 1, MPI_LONG, right, window->start, 1, MPI_LONG, win));
    CHECK_OK(MPI_Win_flush(right, win));
    for (; *(volatile long *)window->own != last; compute(), compute())
        CHECK_OK(MPI_Win_sync(win));
    CHECK_OK(MPI_Win_unlock_all(win));
    free(old);
}

static void use_window(struct window *window)
{
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        put_and_get(window, epoch, 2);
        put_and_get(window, epoch, window->count);
    }
    atomics_and_polling(window);
    CHECK_OK(MPI_Win_free(&window->win));
}

static void windows(int count)
{
    MPI_Aint bytes = count * (MPI_Aint)sizeof(long), address;
    struct window window = {.count = count};
    CHECK_OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &window.own, &window.win));
    use_window(&window);
    if (test_is_on("shm")) {
        CHECK_OK(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &window.own, &window.win));
        use_window(&window);
    }
    CHECK_OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.own));
    CHECK_OK(MPI_Win_create(window.own, bytes, 1, MPI_INFO_NULL, WORLD, &window.win));
    use_window(&window);
    CHECK_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win));
    CHECK_OK(MPI_Win_attach(window.win, window.own, bytes));
    CHECK_OK(MPI_Get_address(window.own, &address));
    CHECK_OK(MPI_Sendrecv(&address, 1, MPI_AINT, left, 0, &window.start, 1, MPI_AINT, right, 0,
                          WORLD, MPI_STATUS_IGNORE));
    use_window(&window);
    CHECK_OK(MPI_Free_mem(window.own));
}

static void finish_later(MPI_Request *request)
{
    compute();
    CHECK_OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

static void files(int count)
{
    MPI_Datatype type = item_type();
    MPI_File file;
    MPI_Request request;
    MPI_Offset each = count * (MPI_Offset)(1 + sizeof(long));
    struct item *out = items_from(rank, count);
    CHECK_OK(MPI_File_open(WORLD, "items", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_write_at_all(file, rank * each, out, count, type, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_iwrite_at(file, (size + rank) * each, out, count, type, &request));
    finish_later(&request);
    CHECK_OK(MPI_File_sync(file));
    CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPI_File_sync(file));
    struct item *first = fresh(count * sizeof *first), *second = fresh(count * sizeof *second);
    CHECK_OK(MPI_File_iread_at(file, left * each, first, count, type, &request));
    finish_later(&request);
    check_items(first, left, count);
    CHECK_OK(MPI_File_iread_at_all(file, (size + left) * each, second, count, type, &request));
    finish_later(&request);
    check_items(second, left, count);
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_Type_free(&type));
    free(out);
}

static MPI_Comm comms[2];
static long baton; // Only messages by way of rank 1 order rank 0's threads at it.

static void *take_turns(void *which)
{
    MPI_Comm *comm = which;
    for (long turn = comm - comms; turn < 20; turn += 2) {
        long *in = fresh(4000 * sizeof *in);
        CHECK_OK(MPI_Recv(in, 4000, MPI_LONG, 1, 0, *comm, MPI_STATUS_IGNORE));
        check_longs(in, 1, 4000);
        CHECK_EQ(baton++, turn);
        CHECK_OK(MPI_Send(NULL, 0, MPI_LONG, 1, 0, *comm));
        free(in);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t ids[2] = {0};
    long *out = longs_from(1, 4000);
    for (int at = 0; at < 2; at++)
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[at]));
    for (int at = 0; rank == 0 && at < 2; at++)
        CHECK_EQ(pthread_create(&ids[at], NULL, take_turns, &comms[at]), 0);
    for (int turn = 0; rank == 1 && turn < 20; turn++)
        CHECK_OK(MPI_Sendrecv(out, 4000, MPI_LONG, 0, 0, NULL, 0, MPI_LONG, 0, 0, comms[turn % 2],
                              MPI_STATUS_IGNORE));
    for (int at = 0; rank == 0 && at < 2; at++)
        CHECK_EQ(pthread_join(ids[at], NULL), 0);
    for (int at = 0; at < 2; at++)
        CHECK_OK(MPI_Comm_free(&comms[at]));
    free(out);
}

static void session(void)
{
    MPI_Session own;
    MPI_Group group;
    MPI_Comm comm;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own));
    CHECK_OK(MPI_Group_from_session_pset(own, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    CHECK_OK(MPI_Barrier(comm));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Session_finalize(&own));
}

static void hardware(void)
{
    MPI_Info info;
    CHECK_OK(MPI_Get_hw_resource_info(&info));
    CHECK_OK(MPI_Info_free(&info));
}

static void meet(MPI_Comm other_job, bool is_parent)
{
    long *longs = is_parent ? longs_from(0, 40000) : fresh(40000 * sizeof *longs);
    int root = !is_parent ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT;
    CHECK_OK(MPI_Bcast(longs, 40000, MPI_LONG, root, other_job));
    check_longs(longs, 0, 40000);
    CHECK_OK(MPI_Comm_disconnect(&other_job));
    free(longs);
}

int main(int argc, char **argv)
{
    const char *extra = argc > 1 ? argv[1] : "";
    bool has_threads = strcmp(extra, "threads") == 0;
    int provided;
    MPI_Comm other_job;
    CHECK_OK(MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                             &provided));
    rank = rank_in(WORLD), size = size_of(WORLD);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    CHECK_OK(MPI_Comm_get_parent(&other_job));
    if (other_job != MPI_COMM_NULL) {
        meet(other_job, false);
        _exit(MPI_Finalize()); // No destructor runs.
    }
    if (has_threads)
        threads();
    for (size_t at = 0; at < LENGTH(counts); at++) {
        messages(counts[at]);
        collectives(counts[at]);
    }
    windows(20000);
    files(3000);
    session();
    hardware();
    if (strcmp(extra, "spawn") == 0) {
        CHECK_OK(MPI_Comm_spawn(argv[2], argv + 3, 1, MPI_INFO_NULL, 0, WORLD, &other_job,
                                MPI_ERRCODES_IGNORE));
        meet(other_job, true);
    }
    return MPI_Finalize();
}
