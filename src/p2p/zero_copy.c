// The side that moves the data needs the other's layout. A contiguous send is described in its
// RTS, and the receiver reads it. For any other, the receiver sends its own layout, and the
// sender writes, as it does to a buffer that was offered beforehand. Wherever blocks are small or
// pinning is refused, the receiver asks for a stream instead.
//
// Either side of a read may pin its buffer piece by piece. The RTS then has only the first piece,
// and the receiver asks for the others. If one is refused, the rest is streamed.
#include "p2p/zero_copy.h"
#include "p2p/stream.h"
#include "util/memory.h"

enum { VB_PACKET_LAYOUT = VB_PACKET_ZERO_COPY, VB_PACKET_PIN_REST, VB_PACKET_PINNED };

// Blocks that are started at a time, which bounds the memory of those that wait for room.
#define ROUND_BLOCKS 4096

VB_ENDPOINT_COUNTER(read_messages, "p2p_ib_read_messages", VB_EVENTS,
                    "Messages that this rank received by reading their sender's buffer.");
VB_ENDPOINT_COUNTER(written_messages, "p2p_ib_written_messages", VB_EVENTS,
                    "Messages that this rank sent by writing their receiver's buffer.");
VB_ENDPOINT_COUNTER(
    zero_copy_bytes, "p2p_ib_zero_copy_bytes", VB_BYTES,
    "Rendezvous bytes that this rank read or wrote between users' buffers, with no copy.");

// The receiver's buffer. Its program follows, and goes on in further packets if it is long.
struct layout {
    uint64_t send, receive;
    char *base;
    int64_t size, program_size, program_offset;
    int64_t extent_count;
    struct vb_rdma_extent extents[VB_RDMA_REGIONS_MAX];
};

struct pin_rest {
    uint64_t send, receive;
    int64_t size;
};

struct pinned {
    uint64_t receive;
    struct vb_rdma_extent extent; // Empty if it was refused; no other follows then.
};

// A receive may be far larger than its message.
static struct vb_cursor used_part(const struct vb_transfer *transfer)
{
    struct vb_cursor used = transfer->cursor;
    used.size = transfer->size;
    return used;
}

struct vb_zero_copy *vb_zero_copy_new(struct vb_transfer *transfer, const struct vb_rdma_pins *pins)
{
    struct vb_zero_copy *state = transfer->zero_copy =
        vb_pool_get(&transfer->request.endpoint->pools.zero_copy, sizeof *state);
    state->transfer = transfer;
    state->pins = *pins;
    state->is_refused = state->is_streaming = state->has_sent_fin = false;
    state->watch.number = 0;
    state->offer = NULL;
    state->retracted = NULL;
    state->program = NULL;
    return state;
}

// NULL if zero-copy does not pay, or cannot be had.
static struct vb_zero_copy *pin(struct vb_transfer *transfer, unsigned access)
{
    struct vb_cursor used = used_part(transfer);
    struct vb_rdma_pins pins;
    if (!vb_rdma_pays(&used) ||
        !vb_rdma_pin(&pins, &used, access, vb_rdma_rails_for(transfer->peer, transfer->size)))
        return NULL;
    return vb_zero_copy_new(transfer, &pins);
}

static bool pin_more(struct vb_zero_copy *state)
{
    struct vb_cursor used = used_part(state->transfer);
    state->is_refused = !vb_rdma_pin_more(&state->pins, &used);
    return !state->is_refused;
}

// A dense send's bytes from `position` to the end of its newest region.
static struct vb_rdma_extent newest_extent(const struct vb_zero_copy *state, int64_t position)
{
    uintptr_t base = (uintptr_t)state->transfer->cursor.base;
    return (struct vb_rdma_extent){base + position, base + state->pins.bytes,
                                   state->pins.regions[state->pins.count - 1]->key};
}

size_t vb_zero_copy_describe(struct vb_transfer *send, void *description)
{
    bool is_dense = vb_cursor_is_dense(&send->cursor);
    struct vb_zero_copy *state = pin(send, is_dense ? VB_ACCESS_REMOTE_READ : VB_ACCESS_LOCAL_READ);
    if (!state)
        return 0;
    // A writer has no way out if a further piece is refused.
    state->watch.least_arrived = state->pins.bytes == send->size
                                     ? vb_offers_terms(send->peer, &send->entry.envelope)
                                     : VB_TAKES_NO_OFFER;
    struct vb_sent_buffer buffer = {.least_arrived = state->watch.least_arrived};
    if (is_dense)
        buffer.first = newest_extent(state, 0);
    memcpy(description, &buffer, sizeof buffer);
    return sizeof buffer;
}

// How many of the next bytes are known to lie in one of the peer's pieces.
static int64_t remote_bytes_ready(const struct vb_zero_copy *state)
{
    int64_t remaining = vb_cursor_remaining(&state->remote);
    if (state->transfer->is_send)
        return remaining;
    uintptr_t next = (uintptr_t)vb_cursor_address(&state->remote);
    for (int at = 0; at < state->extent_count; at++)
        if (next < state->extents[at].end)
            return vb_min(remaining, (int64_t)(state->extents[at].end - next));
    return 0;
}

// How many can be started now. Our own next piece is pinned while the last one moves.
static int64_t bytes_ready(struct vb_zero_copy *state)
{
    int64_t position = state->remote.position;
    if (state->completion.failed || state->is_refused || position == state->remote.size ||
        (state->is_round_full && state->completion.pending) ||
        (position == state->pins.bytes && !pin_more(state)))
        return 0;
    return vb_min(remote_bytes_ready(state), state->pins.bytes - position);
}

static void start_round(struct vb_zero_copy *state, int64_t bytes)
{
    struct vb_transfer *transfer = state->transfer;
    struct vb_rdma_copy copy = {.peer = transfer->peer,
                                .is_write = transfer->is_send,
                                .flags = VB_RDMA_UNORDERED,
                                .local = &transfer->cursor,
                                .pins = &state->pins,
                                .remote = &state->remote,
                                .extents = state->extents,
                                .extent_count = state->extent_count};
    int64_t block = vb_min(vb_cursor_block_size(copy.local), vb_cursor_block_size(copy.remote));
    if ((state->is_round_full = bytes / ROUND_BLOCKS > block))
        bytes = block * ROUND_BLOCKS;
    zero_copy_bytes[transfer->peer->endpoint_index].value += bytes;
    vb_rdma_copy(&copy, bytes, &state->completion);
    if (!copy.is_write || vb_cursor_remaining(&state->remote) > 0)
        return;
    if ((state->has_sent_fin = vb_rdma_writes_precede_packets(copy.peer)))
        vb_transfer_send_fin(copy.peer, transfer->partner);
    else
        vb_rdma_flush(copy.peer, &state->completion);
}

static void advance(struct vb_rdma_completion *completion)
{
    struct vb_zero_copy *state = VB_CONTAINER(completion, struct vb_zero_copy, completion);
    struct vb_transfer *transfer = state->transfer;
    for (int64_t bytes; (bytes = bytes_ready(state)) > 0;)
        start_round(state, bytes);
    transfer->is_adapter_busy = completion->pending > 0;
    if (transfer->is_adapter_busy)
        return;
    // A peer's failure passes over a transfer while the adapter is busy with it.
    if (!completion->failed && state->has_sent_fin)
        vb_transfer_finish(transfer, MPI_SUCCESS);
    else if (!completion->failed && vb_cursor_remaining(&state->remote) == 0)
        vb_transfer_finish_both(transfer);
    else if (completion->failed || transfer->peer->failure)
        vb_transfer_finish(transfer, vb_peer_error(transfer->peer));
    else if ((state->is_streaming = state->is_refused))
        vb_stream_ask(transfer);
}

static void start_moving(struct vb_zero_copy *state)
{
    uint8_t index = state->transfer->peer->endpoint_index;
    (state->transfer->is_send ? written_messages : read_messages)[index].value++;
    state->is_round_full = false;
    state->completion = (struct vb_rdma_completion){.endpoint = index, .done = advance};
    advance(&state->completion);
}

void vb_zero_copy_move(struct vb_zero_copy *state, struct vb_rdma_extent first, int64_t size)
{
    state->extent_count = 1;
    state->extents[0] = first;
    vb_cursor_init_bytes(&state->remote, (void *)(uintptr_t)first.start, size);
    start_moving(state);
}

static void send_layout(const struct vb_zero_copy *state)
{
    const struct vb_transfer *receive = state->transfer;
    const struct vb_program *program = receive->cursor.program;
    struct layout layout = {.send = receive->partner,
                            .receive = receive->id,
                            .base = receive->cursor.base,
                            .size = receive->size,
                            .program_size = program ? program->bytes : 0,
                            .extent_count = state->pins.count};
    for (int at = 0; at < state->pins.count; at++) {
        const struct vb_region *region = state->pins.regions[at];
        layout.extents[at] = (struct vb_rdma_extent){region->start, region->end, region->key};
    }
    int64_t room = (int64_t)(vb_packet_max(receive->peer) - sizeof layout);
    do {
        int64_t part = vb_min(room, layout.program_size - layout.program_offset);
        vb_packet_send(receive->peer, VB_PACKET_LAYOUT, &layout, sizeof layout,
                       vb_displace(program, layout.program_offset), part, true);
        layout.program_offset += part;
    } while (layout.program_offset < layout.program_size);
}

// The state of the transfer that a packet names. Else NULL, and the peer has failed.
static struct vb_zero_copy *state_named(struct vb_peer *from, uint64_t id, enum vb_side side)
{
    const struct vb_transfer *transfer = vb_transfer_named(from, id, side);
    if (transfer && !transfer->zero_copy)
        vb_peer_reject(from, "a packet for a message that is not pinned");
    return transfer ? transfer->zero_copy : NULL;
}

static void receive_layout(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                           size_t size)
{
    const struct layout *layout = bytes;
    struct vb_zero_copy *state = state_named(from, layout->send, VB_A_SEND);
    if (!state)
        return;
    struct vb_transfer *send = state->transfer;
    int64_t part = (int64_t)(size - sizeof *layout);
    if ((uint64_t)layout->size > (uint64_t)send->size ||
        (uint64_t)layout->extent_count > VB_RDMA_REGIONS_MAX || layout->program_offset < 0 ||
        layout->program_offset > layout->program_size - part) {
        vb_peer_reject(from, "a layout that does not fit its message");
        return;
    }
    send->stage = VB_STAGE_MOVING;
    if (part > 0) {
        if (!state->program)
            state->program = vb_alloc(layout->program_size);
        memcpy((char *)state->program + layout->program_offset, layout + 1, part);
    }
    if (layout->program_offset + part < layout->program_size)
        return;
    send->partner = layout->receive;
    vb_cursor_init_program(&state->remote, layout->base, layout->size, state->program);
    state->extent_count = (int)layout->extent_count;
    memcpy(state->extents, layout->extents, sizeof state->extents);
    start_moving(state);
}

static void pin_rest(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                     VB_UNUSED size_t size)
{
    struct pin_rest request = *(const struct pin_rest *)bytes;
    struct vb_zero_copy *state = state_named(from, request.send, VB_A_SEND);
    if (!state)
        return;
    state->transfer->stage = VB_STAGE_MOVING;
    while (state->pins.bytes < vb_min(request.size, state->transfer->size) && !state->is_refused) {
        struct pinned answer = {.receive = request.receive};
        int64_t position = state->pins.bytes;
        if (pin_more(state))
            answer.extent = newest_extent(state, position);
        vb_packet_send(from, VB_PACKET_PINNED, &answer, sizeof answer, NULL, 0, true);
    }
}

// A receive outlasts these packets, since it needs their bytes or a stream that comes after them,
// unless their sender has failed.
static void take_pinned(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                        VB_UNUSED size_t size)
{
    const struct pinned *answer = bytes;
    const struct vb_transfer *receive = vb_transfer_named(from, answer->receive, VB_A_RECEIVE);
    struct vb_zero_copy *state = receive && !from->failure ? receive->zero_copy : NULL;
    if (!state || state->is_streaming)
        return;
    if (answer->extent.end && state->extent_count < VB_RDMA_REGIONS_MAX)
        state->extents[state->extent_count++] = answer->extent;
    else
        state->is_refused = true;
    advance(&state->completion);
}

// False if the data must be streamed.
static bool start_reading(struct vb_transfer *receive, struct vb_rdma_extent first)
{
    // Asked for first, so that both sides pin at the same time.
    if ((int64_t)(first.end - first.start) < receive->size && vb_rdma_pays(&receive->cursor)) {
        struct pin_rest request = {receive->partner, receive->id, receive->size};
        vb_packet_send(receive->peer, VB_PACKET_PIN_REST, &request, sizeof request, NULL, 0, true);
    }
    struct vb_zero_copy *state = pin(receive, VB_ACCESS_LOCAL_WRITE);
    if (state)
        vb_zero_copy_move(state, first, receive->size);
    return state;
}

void vb_zero_copy_accept(struct vb_transfer *receive, const void *description, size_t size)
{
    const struct vb_sent_buffer *buffer = size == sizeof *buffer ? description : NULL;
    if (buffer && !buffer->first.end && pin(receive, VB_ACCESS_ANY_WRITE))
        send_layout(receive->zero_copy);
    else if (!buffer || !buffer->first.end || !start_reading(receive, buffer->first))
        vb_stream_ask(receive);
}

void vb_zero_copy_listen(void)
{
    vb_packet_listen(VB_PACKET_LAYOUT, receive_layout, sizeof(struct layout));
    vb_packet_listen(VB_PACKET_PIN_REST, pin_rest, sizeof(struct pin_rest));
    vb_packet_listen(VB_PACKET_PINNED, take_pinned, sizeof(struct pinned));
}
