// Exchanges in which each pair of ranks has its own blocks.
#include "coll/algorithms.h"

static void linear(const struct vb_team *team, const struct vb_blocks *send,
                   const struct vb_blocks *receive, bool one_at_a_time)
{
    for (int distance = 1; distance < team->size; distance++) {
        int to = vb_team_around(team, distance), from = vb_team_around(team, -distance);
        vb_team_send(team, to, vb_block(send, to));
        vb_team_receive(team, from, vb_block(receive, from));
        if (one_at_a_time)
            vb_schedule_wait(team->schedule);
        else
            vb_team_throttle(team, distance);
    }
    vb_schedule_copy(team->schedule, vb_block(receive, team->rank), vb_block(send, team->rank));
    vb_schedule_wait(team->schedule);
}

// Members meet in pairs, so that one spare block is enough.
static void swap_in_place(const struct vb_team *team, const struct vb_blocks *blocks)
{
    int64_t largest = 0;
    for (int member = 0; member < team->size; member++)
        largest = vb_max(largest, vb_items_bytes(vb_block(blocks, member)));
    struct vb_items spare = vb_team_bytes(team, largest);
    for (int round = 0; round < team->size; round++) {
        int member = round - team->rank + (round < team->rank ? team->size : 0);
        if (member == team->rank)
            continue;
        struct vb_items block = vb_block(blocks, member);
        spare.count = vb_items_bytes(block);
        vb_schedule_copy(team->schedule, spare, block);
        vb_team_send(team, member, spare);
        vb_team_receive_now(team, member, block);
    }
}

// Packs the blocks whose index has `bit` set, or unpacks them. Returns what they fill of `packed`.
static struct vb_items pack_blocks(const struct vb_team *team, const struct vb_chunks *chunks,
                                   int bit, struct vb_items packed, bool packing)
{
    int64_t filled = 0;
    for (int64_t first = bit; first < team->size; first += 2 * (int64_t)bit) {
        struct vb_items run =
            vb_chunks_at(chunks, (int)first, (int)vb_min(bit, team->size - first));
        struct vb_items place = vb_items_part(packed, filled, run.count);
        vb_schedule_copy(team->schedule, packing ? place : run, packing ? run : place);
        filled += run.count;
    }
    return vb_items_part(packed, 0, filled);
}

// Chunk i has i members to travel, and goes by the binary digits of i.
static void bruck(const struct vb_team *team, const struct vb_blocks *send,
                  const struct vb_blocks *receive)
{
    int size = team->size, rank = team->rank;
    int64_t bytes = vb_items_bytes(vb_block(receive, 0));
    struct vb_chunks chunks = {.data = vb_team_bytes(team, size * bytes), .parts = size};
    struct vb_chunks sent = {.data = {send->buffer, size * send->count, send->type}, .parts = size};
    struct vb_items out = vb_team_bytes(team, size / 2 * bytes),
                    in = vb_team_scratch_like(team, out);
    vb_schedule_copy(team->schedule, vb_chunks_at(&chunks, 0, size - rank),
                     vb_chunks_at(&sent, rank, size - rank));
    vb_schedule_copy(team->schedule, vb_chunks_at(&chunks, size - rank, rank),
                     vb_chunks_at(&sent, 0, rank));
    for (int64_t bit = 1; bit < size; bit *= 2) {
        struct vb_items leaving = pack_blocks(team, &chunks, (int)bit, out, true);
        vb_team_send(team, vb_team_around(team, (int)bit), leaving);
        vb_team_receive_now(team, vb_team_around(team, (int)-bit),
                            vb_items_part(in, 0, leaving.count));
        pack_blocks(team, &chunks, (int)bit, in, false);
    }
    for (int index = 0; index < size; index++)
        vb_schedule_copy(team->schedule, vb_block(receive, vb_team_around(team, -index)),
                         vb_chunks_at(&chunks, index, 1));
}

void vb_plan_alltoall(const struct vb_team *team, enum vb_algorithm algorithm,
                      const struct vb_blocks *send, const struct vb_blocks *receive)
{
    if (algorithm == VB_BRUCK)
        bruck(team, vb_is_in_place(send) ? receive : send, receive);
    else if (vb_is_in_place(send))
        swap_in_place(team, receive);
    else
        linear(team, send, receive, algorithm == VB_PAIRWISE);
}

// In round r, the ranks that add up to r meet.
void vb_plan_alltoall_between(const struct vb_team *ours, const struct vb_team *theirs,
                              const struct vb_blocks *send, const struct vb_blocks *receive)
{
    int rounds = (int)vb_max(ours->size, theirs->size);
    for (int round = 0; round < rounds; round++) {
        int member = round - ours->rank + (round < ours->rank ? rounds : 0);
        if (member < theirs->size) {
            vb_team_send(theirs, member, vb_block(send, member));
            vb_team_receive(theirs, member, vb_block(receive, member));
        }
        vb_team_throttle(theirs, round);
    }
    vb_schedule_wait(ours->schedule);
}

void vb_plan_neighbors(const struct vb_team *team, const struct vb_topology *topology,
                       const struct vb_coll_call *call)
{
    for (int index = 0; index < topology->source_count; index++)
        if (topology->sources[index] != MPI_PROC_NULL)
            vb_team_receive(team, topology->sources[index], vb_block(&call->receive, index));
    // In a periodic dimension of one or two ranks both neighbours are the same rank. What we send
    // upwards must reach its block from below, which it receives first.
    int flip = topology->kind == MPI_CART;
    for (int turn = 0; turn < topology->destination_count; turn++) {
        int index = turn ^ flip, block = call->kind == VB_NEIGHBOR_ALLGATHER ? 0 : index;
        if (topology->destinations[index] != MPI_PROC_NULL)
            vb_team_send(team, topology->destinations[index], vb_block(&call->send, block));
    }
    vb_schedule_wait(team->schedule);
}
