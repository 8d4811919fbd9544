// Allgather, which also ends the large broadcasts and the ring allreduce.
#include "coll/algorithms.h"
#include "coll/spans.h"
#include "util/memory.h"

struct gathering {
    const struct vb_team *team;
    const struct vb_chunks *chunks;
    bool first_has_all;
};

// Chunks that wrap around the end travel as two messages.
static void move(const struct gathering *gathering, int member, int first, int count, bool sending)
{
    const struct vb_team *team = gathering->team;
    if (gathering->first_has_all && (sending ? member : team->rank) == 0)
        return;
    int before_end = (int)vb_min(count, team->size - first);
    void (*transfer)(const struct vb_team *, int, struct vb_items) =
        sending ? vb_team_send : vb_team_receive;
    transfer(team, member, vb_chunks_at(gathering->chunks, first, before_end));
    if (count > before_end)
        transfer(team, member, vb_chunks_at(gathering->chunks, 0, count - before_end));
}

static void ring(const struct gathering *gathering)
{
    const struct vb_team *team = gathering->team;
    for (int round = 0; round < team->size - 1; round++) {
        move(gathering, vb_team_around(team, 1), vb_team_around(team, -round), 1, true);
        move(gathering, vb_team_around(team, -1), vb_team_around(team, -round - 1), 1, false);
        vb_schedule_wait(team->schedule);
    }
}

static void bruck(const struct gathering *gathering)
{
    const struct vb_team *team = gathering->team;
    for (int64_t held = 1; held < team->size; held *= 2) {
        int count = (int)vb_min(held, team->size - held), above = vb_team_around(team, (int)held);
        move(gathering, vb_team_around(team, (int)-held), team->rank, count, true);
        move(gathering, above, above, count, false);
        vb_schedule_wait(team->schedule);
    }
}

// The parts of the `width` positions around `position`.
static struct vb_items parts_near(const struct vb_chunks *chunks, const struct vb_fold *fold,
                                  int position, int width)
{
    int first = vb_fold_first(fold, position & -width);
    return vb_chunks_at(chunks, first, vb_fold_first(fold, (position & -width) + width) - first);
}

static void recursive_doubling(const struct vb_team *team, const struct vb_chunks *chunks)
{
    struct vb_fold fold = vb_fold(team, 0);
    struct vb_items all = vb_chunks_at(chunks, 0, team->size);
    if (fold.position < 0) {
        vb_team_send_now(team, fold.partner, vb_chunks_at(chunks, team->rank, 1));
        vb_team_receive_now(team, fold.partner, all);
        return;
    }
    if (fold.partner >= 0)
        vb_team_receive_now(team, fold.partner, vb_chunks_at(chunks, fold.partner, 1));
    for (int width = 1; width < fold.size; width *= 2) {
        int other = fold.position ^ width, member = vb_fold_member(&fold, other);
        vb_team_send(team, member, parts_near(chunks, &fold, fold.position, width));
        vb_team_receive_now(team, member, parts_near(chunks, &fold, other, width));
    }
    if (fold.partner >= 0)
        vb_team_send_now(team, fold.partner, all);
}

void vb_plan_allgather(const struct vb_team *team, enum vb_algorithm algorithm,
                       const struct vb_chunks *chunks, bool first_has_all)
{
    struct gathering gathering = {team, chunks, first_has_all};
    algorithm = vb_resolve_algorithm(algorithm, VB_ALLGATHER, team, vb_items_bytes(chunks->data));
    if (algorithm == VB_RING)
        ring(&gathering);
    else if (algorithm == VB_BRUCK || first_has_all)
        bruck(&gathering);
    else
        recursive_doubling(team, chunks);
}

static bool lie_end_to_end(const struct vb_hosts *order, const struct vb_blocks *blocks)
{
    for (int index = 1; blocks->counts && index < order->size; index++)
        if (blocks->displacements[index] !=
            blocks->displacements[index - 1] + blocks->counts[index - 1])
            return false;
    return order->are_consecutive;
}

struct vb_chunks vb_chunks_open(const struct vb_team *team, const struct vb_hosts *order,
                                const struct vb_blocks *blocks)
{
    struct vb_chunks chunks = {.data = vb_block(blocks, 0), .parts = team->size};
    bool is_packed = !lie_end_to_end(order, blocks);
    int64_t unit = is_packed ? blocks->type->size : 1;
    if (blocks->counts) {
        int64_t *starts = vb_alloc_zeroed(team->size + 1, sizeof *starts);
        struct vb_spans spans = vb_spans_of(blocks, order, 0, order->count);
        for (int at = 0; at < team->size; at++)
            starts[at + 1] =
                starts[at] +
                blocks->counts[order->are_consecutive ? at : vb_spans_next_rank(&spans)] * unit;
        chunks.starts = starts;
    }
    chunks.data.count =
        blocks->counts ? chunks.starts[team->size] : team->size * blocks->count * unit;
    if (is_packed)
        chunks.data = vb_team_bytes(team, chunks.data.count);
    return chunks;
}

void vb_chunks_pack(const struct vb_team *team, const struct vb_hosts *order,
                    const struct vb_chunks *chunks, const struct vb_blocks *blocks,
                    bool into_chunks)
{
    if (!lie_end_to_end(order, blocks))
        vb_plan_packing(team->schedule, vb_spans_of(blocks, order, 0, order->count), chunks->data,
                        into_chunks);
}

void vb_chunks_close(const struct vb_team *team, const struct vb_hosts *order,
                     const struct vb_chunks *chunks, const struct vb_blocks *blocks)
{
    vb_chunks_pack(team, order, chunks, blocks, false);
    free((void *)chunks->starts);
}
