// A rank that has waited for a while asks those whom it waits for, and then those whom they wait
// for. If that shows it stuck, the answers may still be of different moments, or a message may be
// on its way. So it asks the stuck ranks twice more, and each first sees to it that all it has sent
// has arrived. If no wait has changed and no packet came between those two, none ever will.
#include "checker/deadlock.h"
#include "boot/boot.h"
#include "checker/channel.h"
#include "checker/cycle.h"
#include "comm/session.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/watch.h"

#define FASTEST_LOOKS (100 * VB_MICROSECOND)
#define SLOWEST_LOOKS VB_SECOND
#define TIME_TO_ANSWER (10 * VB_SECOND)
#define SMALLEST_WAVE 8
#define LONG_CHAIN 32 // It may lead through the whole job, and rank 0 then asks ahead.

// Threads, of which only one answers, and ranks that ask for a lock over and over get this long to
// see that their waits are over.
#define TIME_TO_NOTICE (1100 * VB_MILLISECOND)

static int64_t first_look = 40 * VB_MILLISECOND;
VB_SETTING(
    first_look, "CHECK_SEARCH_AFTER", VB_DURATION,
    .help = "For how long a call waits before the correctness checker looks for a deadlock.");

static void look(struct vb_timer *timer);

static struct vb_timer next_look = {.expired = look};
static struct vb_search search;
static enum search_phase { IDLE, EXPLORING, FLUSHING, PAUSING, CONFIRMING } phase;
static uint64_t question; // The number of the latest round.
static int unanswered;
static int64_t asked_at;

static struct {
    int *ranks;
    int count, room;
    int next_of_any;
} wave;

static void end_search(void)
{
    for (int at = 0; at < search.count; at++) {
        free(search.ranks[at].text);
        vb_bytes_free(&search.ranks[at].items);
    }
    free(search.ranks);
    vb_map_clear(&search.indexes);
    search = (struct vb_search){0};
    phase = IDLE;
    wave.next_of_any = unanswered = 0;
    question++;
}

static void ask(struct vb_asked_rank *rank)
{
    rank->has_answered = false;
    unanswered++;
    asked_at = vb_now_roughly();
    vb_wait_state_ask(rank->rank, question, phase != EXPLORING);
}

static void add_rank(int rank)
{
    if (vb_search_asked(&search, rank))
        return;
    search.ranks = vb_realloc(search.ranks, (size_t)search.count + 1, sizeof *search.ranks);
    search.ranks[search.count++] = (struct vb_asked_rank){.rank = rank};
    vb_map_put(&search.indexes, vb_key((uint64_t)rank), (void *)(intptr_t)search.count);
    ask(&search.ranks[search.count - 1]);
}

// With only sessions, a rank that nobody waits for may not run MPI at all.
static void want(int rank)
{
    if (rank >= 0 && wave.count < wave.room)
        wave.ranks[wave.count++] = rank;
    if (rank >= 0 || vb_world.state == VB_WORLD_NEW || vb_world.state == VB_WORLD_CLOSED)
        return;
    for (; wave.count < wave.room && wave.next_of_any < vb_boot.size; wave.next_of_any++)
        if (vb_search_may_ask(wave.next_of_any) && !vb_search_asked(&search, wave.next_of_any))
            wave.ranks[wave.count++] = wave.next_of_any;
}

static void ask_stuck(enum search_phase next)
{
    phase = next;
    question++;
    for (int at = 0; at < search.count; at++)
        if (search.ranks[at].is_stuck)
            ask(&search.ranks[at]);
}

// Waves double, so that one running rank among many alternatives is soon found.
static void explore(void)
{
    vb_search_judge(&search, VB_UNASKED_RUN, NULL);
    if (search.ranks[0].is_stuck)
        return ask_stuck(FLUSHING);
    wave.count = 0;
    wave.room = (int)vb_max(search.count, SMALLEST_WAVE);
    wave.ranks = vb_realloc(wave.ranks, (size_t)wave.room, sizeof *wave.ranks);
    vb_search_judge(&search, VB_UNASKED_WAIT, want);
    if (!search.ranks[0].is_stuck || !wave.count)
        return end_search();
    if (vb_boot.rank == 0 && search.count >= LONG_CHAIN)
        want(-1);
    for (int at = 0; at < wave.count; at++)
        add_rank(wave.ranks[at]);
}

static bool some_stuck_rank(bool (*is_so)(const struct vb_wait_state *state))
{
    for (int at = 0; at < search.count; at++)
        if (search.ranks[at].is_stuck && is_so(&search.ranks[at].state))
            return true;
    return false;
}

static bool wants_lock(const struct vb_wait_state *state)
{
    return state->kind == VB_WAITS_FOR_LOCK;
}

static bool is_slow_to_notice(const struct vb_wait_state *state)
{
    return state->has_threads || (wants_lock(state) && state->accesses);
}

static bool has_changed(const struct vb_wait_state *old, const struct vb_wait_state *new)
{
    if (!new->is_blocked || new->identity != old->identity)
        return true;
    return phase == CONFIRMING &&
           (new->packets != old->packets ||
            (new->accesses != old->accesses && !some_stuck_rank(wants_lock)));
}

static void end_round(void)
{
    if (phase == EXPLORING) {
        explore();
    } else if (phase == FLUSHING && some_stuck_rank(is_slow_to_notice)) {
        phase = PAUSING;
        vb_timer_set(&next_look, TIME_TO_NOTICE);
    } else if (phase == FLUSHING) {
        ask_stuck(CONFIRMING);
    } else {
        vb_search_report(&search);
        end_search();
        vb_timer_set(&next_look, first_look);
    }
}

static void hear_answer(struct vb_peer *from, struct vb_reader *message)
{
    struct vb_wait_state state;
    struct vb_asked_rank *rank = vb_search_asked(&search, from->id);
    if (!vb_channel_get(message, &state, sizeof state) || state.question != question || !rank ||
        rank->has_answered)
        return;
    if (phase != EXPLORING && has_changed(&rank->state, &state))
        return end_search();
    rank->has_answered = true;
    rank->state = state;
    if (state.is_blocked) {
        rank->site = vb_site_get(message);
        free(rank->text);
        rank->text = vb_format("%s", vb_wire_get_text(message));
        vb_bytes_free(&rank->items);
        vb_wire_put_rest(&rank->items, *message);
    }
    if (--unanswered == 0)
        end_round();
}

void vb_deadlock_listen(void)
{
    vb_wait_state_listen();
    vb_channel_listen(VB_TOPIC_ANSWER, hear_answer);
}

static void look(struct vb_timer *timer)
{
    int64_t waited = vb_waiting_time(), since_asking = vb_now_roughly() - asked_at;
    if (phase != IDLE && (waited < since_asking || since_asking > TIME_TO_ANSWER))
        end_search();
    if (phase == PAUSING) {
        ask_stuck(CONFIRMING);
    } else if (phase == IDLE && waited >= first_look) {
        phase = EXPLORING;
        add_rank(vb_boot.rank);
    }
    vb_timer_set(timer,
                 vb_max(vb_min(waited / 4, SLOWEST_LOOKS), vb_max(first_look, FASTEST_LOOKS)));
}

void vb_deadlock_watch(bool is_on)
{
    vb_wait_state_set_silent(!is_on);
    end_search();
    if (is_on)
        vb_timer_set(&next_look, first_look);
    else
        vb_timer_cancel(&next_look);
}
