// Splitting. In a small communicator everyone hears everyone's colour and key. In a large one they
// go only to the colour's owner, a member that a hash picks. That sorts them, and the list of the
// part's members goes back along the ways by which they came.
#include "boot/common.h"
#include "coll/coll.h"
#include "coll/route.h"
#include "comm/make.h"
#include "util/memory.h"

int vb_split_gather_max = 256;

struct split_entry {
    int32_t owner;
    int32_t member; // As the router numbers them; MPI_UNDEFINED to stay out.
    int32_t key, is_high;
    struct vb_key color;
};

static bool is_same_color(struct vb_key a, struct vb_key b)
{
    return a.high == b.high && a.low == b.low;
}

#define COMPARE(field) ((a->field > b->field) - (a->field < b->field))

static int compare_entries(const void *left, const void *right)
{
    const struct split_entry *a = left, *b = right;
    return COMPARE(color.high) ?: COMPARE(color.low) ?: COMPARE(is_high) ?: COMPARE(key) ?: COMPARE(member);
}

// What one call has found of this member's part.
struct split_part {
    struct vb_group_builder local, remote;
    uint64_t context; // One serves all the parts.
};

static void add_member(struct split_part *part, const struct vb_comm *comm, int member)
{
    int low_size = comm->is_low ? comm->size : comm->remote_size;
    bool is_low = member < low_size, is_remote = comm->is_inter && is_low != comm->is_low;
    vb_group_add(is_remote ? &part->remote : &part->local,
                 vb_group_peer_id(is_remote ? comm->remote : comm->group,
                                  is_low ? member : member - low_size));
}

static int gather_part(struct vb_comm *comm, struct split_entry own, struct split_part *part)
{
    struct gathered {
        struct split_entry entry;
        uint64_t context;
    } given = {own, comm->rank == 0 ? vb_context_new() : 0};
    int size = comm->size + (comm->is_inter ? comm->remote_size : 0), count = 0;
    struct gathered *all = vb_alloc(size * sizeof given), *theirs = all + comm->size;
    int across =
        comm->is_inter ? vb_allgather_bytes(&given, theirs, sizeof given, comm) : MPI_SUCCESS;
    int error = vb_allgather_bytes(&given, all, sizeof given, comm->local ?: comm) ?: across;
    if (!error && own.member != MPI_UNDEFINED) {
        part->context = (own.is_high ? theirs : all)->context;
        for (const struct gathered *each = all; each < all + size; each++)
            if (each->entry.member != MPI_UNDEFINED && is_same_color(each->entry.color, own.color))
                all[count++] = *each;
        qsort(all, count, sizeof *all, compare_entries);
    }
    for (int at = 0; at < count; at++)
        add_member(part, comm, all[at].entry.member);
    free(all);
    return error;
}

// A colour that this member has, or has passed on.
struct color {
    struct vb_key key;
    int steps;                   // The sum of those by which it came here.
    struct vb_int_list *members; // Once they are known.
};

static struct color *color_in(struct vb_map *colors, struct vb_key key)
{
    struct color *color = vb_map_get(colors, key);
    if (!color)
        vb_map_put(colors, key, color = vb_duplicate(&(struct color){.key = key}, sizeof *color));
    return color;
}

static void note_step(void *colors, const void *entry, int step)
{
    color_in(colors, ((const struct split_entry *)entry)->color)->steps |= step;
}

static void list_owned_colors(struct vb_map *colors, struct split_entry *entries, int count)
{
    if (count == 0)
        return;
    qsort(entries, count, sizeof *entries, compare_entries);
    int *members = vb_alloc_zeroed(count, sizeof(int));
    for (int at = 0, first = 0; at < count; at++) {
        members[at] = entries[at].member;
        if (at + 1 < count && is_same_color(entries[at + 1].color, entries[at].color))
            continue;
        color_in(colors, entries[at].color)->members =
            vb_int_list_new(members + first, at + 1 - first);
        first = at + 1;
    }
    free(members);
}

// Each list follows its colour's key.
static void pass_lists_back(struct vb_router *router, struct vb_map *colors, int step)
{
    struct vb_bytes out = {0}, in = {0};
    size_t position = 0;
    for (struct color *color; !router->error && (color = vb_map_next(colors, &position));)
        if (color->steps & step) {
            vb_bytes_append(&out, &color->key, sizeof color->key);
            vb_bytes_append(&out, color->members, color->members->bytes);
        }
    vb_router_shift(router, -step, &out, &in);
    while (vb_bytes_size(&in)) {
        const struct vb_key *key = (const void *)vb_bytes_front(&in);
        const struct vb_int_list *members = (const void *)(key + 1);
        color_in(colors, *key)->members = vb_duplicate(members, members->bytes);
        vb_bytes_consume(&in, sizeof *key + members->bytes);
    }
    vb_bytes_free(&out);
    vb_bytes_free(&in);
}

static int route_part(struct vb_router *router, struct split_entry own, struct split_part *part)
{
    int unshared = vb_comm_share_context(router->comm, &part->context);
    struct vb_map colors = {0};
    struct vb_bytes entries = {0};
    own.owner = (int)(vb_hash_bytes(&own.color, sizeof own.color) % router->size);
    if (own.member != MPI_UNDEFINED)
        vb_bytes_append(&entries, &own, sizeof own);
    vb_router_deliver(router, &entries, sizeof own, note_step, &colors);
    list_owned_colors(&colors, (struct split_entry *)vb_bytes_front(&entries),
                      (int)(vb_bytes_size(&entries) / sizeof own));
    vb_bytes_free(&entries);
    for (int step = 1 << 30; step > 0; step /= 2)
        if (step < router->size)
            pass_lists_back(router, &colors, step);

    int error = vb_router_finish(router) ?: unshared;
    const struct vb_int_list *members =
        error || own.member == MPI_UNDEFINED ? NULL : color_in(&colors, own.color)->members;
    for (int at = 0; members && at < members->count; at++)
        add_member(part, router->comm, vb_int_list_at(members, at));
    size_t position = 0;
    for (struct color *color; (color = vb_map_next(&colors, &position)); free(color))
        free(color->members);
    vb_map_clear(&colors);
    return error;
}

int vb_comm_split(struct vb_comm *comm, const struct vb_key *color, int key, struct vb_comm **made)
{
    struct vb_router router = vb_router_start(comm);
    struct split_entry own = {.member = color ? router.member : MPI_UNDEFINED,
                              .key = key,
                              .is_high = comm->is_inter && !comm->is_low,
                              .color = color ? *color : vb_key(0)};
    struct split_part part = {0};
    int error = router.size <= vb_split_gather_max ? gather_part(comm, own, &part)
                                                   : route_part(&router, own, &part);
    struct vb_group *local = vb_group_finish(&part.local, comm->group->session);
    struct vb_group *remote =
        comm->is_inter ? vb_group_finish(&part.remote, comm->remote->session) : NULL;
    *made = NULL;
    if (local->size && remote != &vb_group_empty) {
        *made = vb_comm_derive(comm, local, remote, part.context);
    } else {
        vb_group_release(local);
        vb_group_release(remote);
    }
    return error;
}
