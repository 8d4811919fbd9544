#include "io/relay.h"
#include "util/memory.h"

// How many values the present digit can have.
static int digit_count(const struct vb_io_access *access)
{
    return (int)vb_min((access->file->subgroups.count - 1) / access->relay->step + 1,
                       VB_RELAY_RADIX);
}

static int digit_of(const struct vb_io_access *access, const struct vb_io_piece *piece)
{
    const struct vb_subgroups *subgroups = &access->file->subgroups;
    int distance = (piece->to - subgroups->ours + subgroups->count) % subgroups->count;
    return distance / access->relay->step % VB_RELAY_RADIX;
}

// To the subgroup that many steps above, or from the one as far below.
static void post(struct vb_io_access *access, bool sending, const void *data, int64_t bytes,
                 int digit)
{
    const struct vb_subgroups *subgroups = &access->file->subgroups;
    int distance = (sending ? digit : -digit) * access->relay->step;
    int other = (subgroups->ours + distance + subgroups->count) % subgroups->count;
    if (bytes)
        vb_io_post(access, sending, data, bytes,
                   vb_subgroup_rank(subgroups, other, subgroups->place), VB_IO_RELAY_TAG);
}

static void sort_pieces(struct vb_io_access *access)
{
    struct vb_io_relay *relay = access->relay;
    memset(relay->out_bytes, 0, sizeof relay->out_bytes);
    VB_EACH_PIECE (piece, &relay->pieces)
        relay->out_bytes[digit_of(access, piece)] += piece->bytes;
    char *ends[VB_RELAY_RADIX] = {relay->leaving = vb_alloc(vb_bytes_size(&relay->pieces))};
    for (int digit = 1; digit < VB_RELAY_RADIX; digit++)
        ends[digit] = ends[digit - 1] + relay->out_bytes[digit - 1];
    VB_EACH_PIECE (piece, &relay->pieces)
        ends[digit_of(access, piece)] = mempcpy(ends[digit_of(access, piece)], piece, piece->bytes);
    vb_bytes_free(&relay->pieces);
}

static void swap_sizes(struct vb_io_access *access);

static void end_hop(struct vb_io_access *access)
{
    struct vb_io_relay *relay = access->relay;
    free(relay->leaving);
    relay->leaving = NULL;
    relay->step *= VB_RELAY_RADIX;
    access->next = relay->step < access->file->subgroups.count ? swap_sizes : relay->then;
}

static void swap_pieces(struct vb_io_access *access)
{
    struct vb_io_relay *relay = access->relay;
    size_t total = relay->out_bytes[0];
    for (int digit = 1; digit < digit_count(access); digit++)
        total += relay->in_bytes[digit];
    relay->pieces = (struct vb_bytes){.data = vb_alloc(total), .end = total, .capacity = total};
    char *in = mempcpy(relay->pieces.data, relay->leaving, relay->out_bytes[0]);
    const char *out = relay->leaving + relay->out_bytes[0];
    access->next = end_hop;
    for (int digit = 1; digit < digit_count(access); digit++) {
        post(access, false, in, relay->in_bytes[digit], digit);
        post(access, true, out, relay->out_bytes[digit], digit);
        in += relay->in_bytes[digit];
        out += relay->out_bytes[digit];
    }
}

static void swap_sizes(struct vb_io_access *access)
{
    struct vb_io_relay *relay = access->relay;
    sort_pieces(access);
    access->next = swap_pieces;
    for (int digit = 1; digit < digit_count(access); digit++) {
        post(access, false, &relay->in_bytes[digit], sizeof(int64_t), digit);
        post(access, true, &relay->out_bytes[digit], sizeof(int64_t), digit);
    }
}

void vb_io_relay_pieces(struct vb_io_access *access, vb_io_state *then)
{
    access->relay->then = then;
    access->relay->step = 1;
    swap_sizes(access);
}

void vb_io_relay_clear(struct vb_io_relay *relay)
{
    vb_bytes_free(&relay->pieces);
    free(relay->leaving);
}
