#include "coll/board.h"
#include "coll/engine.h"
#include "coll/plan.h"
#include "coll/trouble.h"
#include "p2p/p2p.h"
#include "shm/shm.h"
#include "util/setting.h"

// Nothing else makes progress during the first spins, so they are only this part of a wait's.
#define SPIN_SHARE 8

// A writer has no fence between its store and its look for sleepers, so its store may still be on
// its way when a sleeper has announced itself. These spins outlast that.
#define SPINS_BEFORE_SLEEP 64

// The turns of VB_SEQUENCE_BOARD.
enum turn { ALL_ARE_READY, LEADER_HAS_OFFERED, ALL_HAVE_MAPPED, IN_USE };

// Few ranks get more slots each, so that a slot has left its readers' caches when it is written
// again; see src/shm/spool.h.
#define SLOTS_IN_ALL 128
#define SLOTS_EACH_MIN 8

static int64_t board_limit = 64;
VB_SETTING(
    board_limit, "COLL_SHARED_COMMS", VB_INTEGER, .min = 0, .max = 16384, .live = true,
    .help =
        "How many communicators at a time get shared memory for their collectives, "
        "each up to 4 MiB on a host, or 257 KiB a rank if that is more. The others use messages.");

static struct vb_gauge boards;
VB_GAUGE(boards, "coll_shared_comms", "Communicators that have shared memory for collectives.");

static uint64_t wakes;
VB_COUNTER(wakes, "coll_shared_wakes", VB_EVENTS,
           "Times that this rank woke another that slept for it in a shared collective.");

static struct vb_peer *peer_of(const struct vb_board *board, int member)
{
    return vb_peer_get(vb_comm_peer_id(board->comm, vb_board_comm_rank(board, member)));
}

struct layout {
    size_t slots_each;
    size_t cells, marks, slots, size;
};

static struct layout layout_for(size_t members)
{
    struct layout layout = {.slots_each = SLOTS_EACH_MIN};
    while (2 * layout.slots_each * members <= SLOTS_IN_ALL)
        layout.slots_each *= 2;
    layout.cells = vb_round_up(sizeof(struct vb_board_head) + members * sizeof(struct vb_sleep),
                               sizeof(struct vb_mark));
    layout.marks =
        vb_round_up(layout.cells + members * sizeof(struct vb_cell), sizeof(struct vb_mark));
    layout.slots = layout.marks + members * sizeof(struct vb_mark);
    layout.size = layout.slots + members * layout.slots_each * sizeof(struct vb_slot);
    return layout;
}

static void lay_out(struct vb_board *board, struct layout layout)
{
    char *base = board->region.base;
    board->slots_each = layout.slots_each;
    board->head = (struct vb_board_head *)base;
    board->sleepers = &board->head->sleeps[board->rank].sleepers;
    board->cells = (struct vb_cell *)(base + layout.cells);
    board->marks = (struct vb_mark *)(base + layout.marks);
    board->slots = (struct vb_slot *)(base + layout.slots);
}

// Whether all members, or else the leader, say yes. A member who fails says no. Only the leader
// learns whether all are ready.
static bool vote(struct vb_comm *comm, struct vb_team team, enum turn turn, bool yes)
{
    struct vb_run run = {.attendance = {.comm = comm, .name = vb_run_name(VB_SEQUENCE_BOARD, turn)},
                         .schedule.op = vb_op_with_id(VB_OP_BAND)};
    char answer = (char)yes;
    struct vb_data data = {&answer, 1, vb_type_byte};
    team.schedule = &run.schedule;
    if (turn != LEADER_HAS_OFFERED)
        vb_plan_reduce(&team, VB_BINOMIAL, data, data, 0);
    if (turn != ALL_ARE_READY)
        vb_plan_bcast(&team, VB_BINOMIAL, data, 0);
    return vb_run_to_end(&run) == MPI_SUCCESS && answer;
}

static uint64_t token_of(const struct vb_board *board)
{
    return board->comm->context + VB_CHANNEL_COLLECTIVE;
}

static bool offer(struct vb_board *board, int members, size_t size)
{
    if (!vb_segment_create(&board->region, size))
        return false;
    for (int member = 1; member < members; member++)
        vb_segment_offer(&board->region, peer_of(board, member), token_of(board));
    vb_segment_seal(&board->region);
    return true;
}

static bool claim(struct vb_board *board)
{
    struct vb_peer *leader = peer_of(board, 0);
    return vb_segment_is_offered(leader, token_of(board)) &&
           vb_segment_claim(&board->region, leader, token_of(board));
}

static bool share_region(struct vb_board *board, struct vb_team team, size_t size, bool ready)
{
    bool is_leader = team.rank == 0;
    ready = vote(board->comm, team, ALL_ARE_READY, ready);
    if (!vote(board->comm, team, LEADER_HAS_OFFERED,
              is_leader && ready && offer(board, team.size, size)))
        return false;
    struct vb_peer *leader = peer_of(board, 0);
    VB_WAIT_UNTIL(&vb_main_endpoint,
                  is_leader || vb_segment_is_offered(leader, token_of(board)) || leader->failure ||
                      board->comm->revoked,
                  .peer = leader);
    return vote(board->comm, team, ALL_HAVE_MAPPED, is_leader || claim(board));
}

void vb_board_open(struct vb_board *board, struct vb_comm *comm, const struct vb_hosts *hosts)
{
    struct vb_team team = {.rank = comm->rank, .size = comm->size};
    if (hosts)
        team = vb_host_team(NULL, hosts);
    struct layout layout = layout_for(team.size);
    *board = (struct vb_board){
        .rank = team.rank,
        .comm = comm,
        .ranks = team.members,
        .region.fd = -1,
        .attendance = {.comm = comm, .name = vb_run_name(VB_SEQUENCE_BOARD, IN_USE)}};
    bool in_budget = (int64_t)boards.level < board_limit;
    vb_gauge_raise(&boards, in_budget);
    if (share_region(board, team, layout.size, in_budget)) {
        board->size = team.size;
        lay_out(board, layout);
        return;
    }
    if (board->region.base)
        vb_segment_destroy(&board->region);
    vb_gauge_lower(&boards, in_budget);
}

void vb_board_close(struct vb_board *board)
{
    if (board->size)
        vb_gauge_lower(&boards, 1);
    // A failure or a revocation may have kept from us that the leader made an offer.
    if (board->size || (board->comm && claim(board)))
        vb_segment_destroy(&board->region);
}

static uint64_t offset_of(const struct vb_board *board, const _Atomic uint64_t *word)
{
    return (const char *)word - (const char *)board->head;
}

// Wakes those who sleep for that value of the word; or all who sleep, if `word` is NULL.
void vb_board_wake(const struct vb_board *board, const _Atomic uint64_t *word, uint64_t value)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int member = 0; member < board->size; member++) {
        const struct vb_sleep *sleep = &board->head->sleeps[member];
        uint64_t offset = sleep->offset;
        if (word ? offset == offset_of(board, word) && sleep->value == value : offset != 0) {
            vb_shm_wake_peer(peer_of(board, member));
            wakes++;
        }
    }
}

int vb_board_break(struct vb_board *board, int error)
{
    int nobody = 0;
    board->error = error;
    // The others hear of a revocation themselves, and must not take it for a failure meanwhile.
    if (!board->comm->revoked &&
        atomic_compare_exchange_strong(&board->head->breaker, &nobody, 1 + board->comm->rank))
        vb_board_wake(board, NULL, 0);
    return error;
}

void vb_board_break_on_size(struct vb_board *board, int member, int64_t theirs, int64_t ours)
{
    vb_board_break(board, vb_coll_size_differs(vb_board_comm_rank(board, member), theirs, ours));
}

int vb_board_refusal(struct vb_board *board)
{
    if (board->comm->revoked)
        return vb_revoked_error(board->comm);
    return vb_coll_failed_upstream(board->comm, board->head->breaker - 1);
}

static int reason_to_give_up(struct vb_board *board, struct vb_peer *peer)
{
    if (vb_unlikely(board->comm->revoked || atomic_load(&board->head->breaker)))
        return vb_board_refusal(board);
    if (vb_unlikely(peer->failure))
        return vb_peer_error(peer);
    return vb_is_absent(&board->attendance, peer) ? vb_comm_error(board->comm) : MPI_SUCCESS;
}

static bool spin_for(const _Atomic uint64_t *word, uint64_t value, int spins)
{
    for (; spins > 0; spins--) {
        if (vb_word_reached(word, value))
            return true;
        vb_cpu_relax();
    }
    return false;
}

// Returns why the word may never reach the value, or MPI_SUCCESS once it has.
static int wait_or_sleep(struct vb_board *board, int member, const _Atomic uint64_t *word,
                         uint64_t value)
{
    struct vb_sleep *ours = &board->head->sleeps[board->rank];
    struct vb_waiter waiter = {.peer = peer_of(board, member),
                               .sleepers = &board->head->sleeps[member].sleepers};
    bool announced = false;
    int error = MPI_SUCCESS;
    while (!vb_word_reached(word, value) && !(error = reason_to_give_up(board, waiter.peer))) {
        vb_wait_step(&vb_main_endpoint, &waiter);
        if (waiter.counted && !announced) {
            announced = true;
            ours->value = value;
            ours->offset = offset_of(board, word);
            atomic_thread_fence(memory_order_seq_cst);
            spin_for(word, value, SPINS_BEFORE_SLEEP);
        }
    }
    if (announced)
        ours->offset = 0;
    vb_wait_end(&waiter);
    return vb_word_reached(word, value) ? MPI_SUCCESS : error;
}

static VB_NOINLINE bool wait_patiently(struct vb_board *board, int member,
                                       const _Atomic uint64_t *word, uint64_t value)
{
    bool attends = board->attendance.is_open;
    if (!attends)
        vb_attendance_begin(&board->attendance);
    int error = wait_or_sleep(board, member, word, value);
    if (!attends)
        vb_attendance_end(&board->attendance);
    if (error)
        vb_board_break(board, error);
    return !error;
}

bool vb_board_wait(struct vb_board *board, int member, const _Atomic uint64_t *word, uint64_t value)
{
    return spin_for(word, value, vb_spin_limit / SPIN_SHARE) ||
           wait_patiently(board, member, word, value);
}

bool vb_board_wait_for_room(struct vb_board *board, uint64_t step)
{
    uint64_t least = board->step;
    for (int member = 0; member < board->size; member++) {
        const _Atomic uint64_t *finished = &board->marks[member].finished_step;
        if (!vb_board_await(board, member, finished, step - board->slots_each))
            return false;
        uint64_t theirs = atomic_load_explicit(finished, memory_order_acquire);
        least = theirs < least ? theirs : least;
    }
    board->all_finished = least;
    return true;
}
