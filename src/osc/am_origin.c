// The origin's side of osc/am.h.
#include "osc/am_origin.h"
#include "osc/rma.h"

// Bounds what one origin can queue for one target, at either end.
#define MOST_UNACKNOWLEDGED (512 * VB_KIB)

// A larger program costs more in each packet than a list of that packet's blocks.
#define LARGEST_PROGRAM 1024

static uint64_t request_bytes;
VB_COUNTER(request_bytes, "osc_request_bytes", VB_BYTES,
           "Bytes put, got and accumulated through requests to the target's processor.");

struct packet {
    struct vb_am_request header;
    char body[VB_AM_MAX - sizeof(struct vb_am_request)];
};

static void address_to(struct vb_am_request *header, const struct vb_pending *pending)
{
    header->window = pending->win->comm->context;
    header->rank = pending->rank;
}

static struct vb_operation *ask(struct vb_pending *pending, struct vb_am_request header,
                                void *answer, size_t answer_size)
{
    struct vb_operation *operation = vb_operation_new(pending);
    vb_cursor_init_bytes(&operation->result, answer, answer ? (int64_t)answer_size : 0);
    operation->replies = 1;
    address_to(&header, pending);
    header.serial = operation->serial;
    pending->unanswered = false;
    vb_packet_send(pending->peer, VB_PACKET_OSC_REQUEST, &header, sizeof header, NULL, 0, true);
    return operation;
}

struct vb_operation *vb_am_ask_to_confirm(struct vb_pending *pending)
{
    pending->unconfirmed = 0;
    return ask(pending, (struct vb_am_request){.type = VB_AM_ACK}, NULL, 0);
}

struct vb_operation *vb_am_ask_to_add(struct vb_pending *pending, enum vb_sync_field word,
                                      int64_t addend, uint64_t *old)
{
    struct vb_am_request header = {.type = VB_AM_ADD, .address = word, .position = addend};
    return ask(pending, header, old, sizeof *old);
}

void vb_am_ask_to_store(struct vb_pending *pending, int word, uint64_t value)
{
    struct vb_am_request header = {
        .type = VB_AM_STORE, .address = word, .position = (int64_t)value};
    address_to(&header, pending);
    vb_packet_send(pending->peer, VB_PACKET_OSC_REQUEST, &header, sizeof header, NULL, 0, true);
}

struct vb_operation *vb_am_ask_to_read(struct vb_pending *pending, int first, int count,
                                       uint64_t *values)
{
    struct vb_am_request header = {.type = VB_AM_READ, .address = first, .size = count};
    return ask(pending, header, values, count * sizeof *values);
}

struct vb_operation *vb_am_ask_for_state(struct vb_pending *pending, enum vb_am_type type,
                                         int other, uint64_t *state)
{
    struct vb_am_request header = {.type = type, .address = other};
    return ask(pending, header, state, sizeof *state);
}

struct vb_operation *vb_am_ask_for_segment(struct vb_pending *pending, uint64_t address,
                                           struct vb_am_region *region)
{
    struct vb_am_request header = {.type = VB_AM_FIND, .address = address};
    return ask(pending, header, region, sizeof *region);
}

static int64_t whole_elements(const struct vb_rma *rma, int64_t bytes)
{
    if (!vb_rma_accumulates(rma))
        return bytes;
    return bytes - bytes % vb_element_types[rma->element].size;
}

// Half of the room is for the list. Returns the bytes of data that it describes.
static int64_t list_blocks(const struct vb_rma *rma, struct packet *packet, int64_t room,
                           int64_t bytes)
{
    struct vb_cursor remote = rma->remote;
    struct iovec *list = (struct iovec *)packet->body;
    int capacity = (int)(room / 2 / (int64_t)sizeof *list);
    int count = vb_cursor_list(&remote, list, capacity, vb_min(bytes, room / 2));
    int64_t listed = remote.position - rma->remote.position;
    bytes = whole_elements(rma, listed);
    if (bytes < listed) {
        remote = rma->remote;
        count = vb_cursor_list(&remote, list, capacity, bytes);
    }
    packet->header.type = VB_AM_BLOCKS;
    packet->header.layout_size = count * sizeof *list;
    return bytes;
}

// Says where the next bytes go at the target. Returns how many of them the packet has room for.
static int64_t describe(const struct vb_rma *rma, struct packet *packet, int64_t room,
                        int64_t bytes)
{
    const struct vb_cursor *remote = &rma->remote;
    struct vb_am_request *header = &packet->header;
    if (vb_cursor_is_dense(remote)) {
        header->type = VB_AM_RUN;
        header->address = (uintptr_t)vb_cursor_address(remote);
    } else if (remote->program->bytes <= LARGEST_PROGRAM && rma->in_one_region) {
        header->type = VB_AM_PROGRAM;
        header->address = (uintptr_t)remote->base;
        header->layout_size = vb_round_up(remote->program->bytes, 8);
        memcpy(packet->body, remote->program, remote->program->bytes);
    } else {
        return list_blocks(rma, packet, room, bytes);
    }
    room -= header->layout_size;
    return bytes <= room ? bytes : whole_elements(rma, room);
}

static void expect_reply(struct vb_rma *rma, struct vb_am_request *header)
{
    struct vb_operation *operation = vb_rma_operation(rma);
    operation->result = rma->result;
    operation->replies++;
    header->serial = operation->serial;
    rma->result.position += header->bytes;
}

static int64_t send_some(struct vb_rma *rma, struct vb_pending *pending, int64_t bytes)
{
    struct packet packet;
    struct vb_am_request *header = &packet.header;
    *header = (struct vb_am_request){.position = rma->remote.position,
                                     .size = rma->remote.size,
                                     .op = rma->op,
                                     .element = rma->element};
    address_to(header, pending);
    int64_t largest = vb_min((int64_t)vb_packet_max(pending->peer), VB_AM_MAX);
    header->bytes = bytes = describe(rma, &packet, largest - (int64_t)sizeof *header, bytes);
    rma->remote.position += bytes;

    char *operand = packet.body + header->layout_size;
    size_t operand_size = rma->sends ? bytes : 0;
    if (rma->sends && vb_cursor_is_dense(&rma->origin) && !rma->compare) {
        operand = vb_cursor_address(&rma->origin);
        rma->origin.position += bytes;
    } else if (rma->sends) {
        vb_cursor_pack(&rma->origin, operand, bytes);
    }
    if (rma->compare) {
        memcpy(operand + bytes, rma->compare, bytes);
        operand_size += bytes;
    }
    if (rma->fetches)
        expect_reply(rma, header);
    vb_packet_send(pending->peer, VB_PACKET_OSC_REQUEST, header,
                   sizeof *header + header->layout_size, operand, operand_size, true);
    pending->unconfirmed += (int64_t)sizeof *header + header->layout_size + bytes;
    pending->unanswered = !rma->fetches;
    return bytes;
}

void vb_rma_by_am(struct vb_rma *rma, int64_t bytes)
{
    struct vb_pending *pending = vb_pending_to(rma->win, rma->rank);
    request_bytes += bytes;
    while (bytes > 0) {
        bytes -= send_some(rma, pending, bytes);
        if (pending->unconfirmed > MOST_UNACKNOWLEDGED) {
            struct vb_operation *confirmation = vb_am_ask_to_confirm(pending);
            vb_operation_await(confirmation, 0);
            vb_operation_release(confirmation);
        }
    }
}

static void receive_reply(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size)
{
    const struct vb_am_reply *reply = bytes;
    const struct vb_win *win = vb_win_find(reply->window);
    if (!win || from->failure)
        return;
    struct vb_pending *pending = win->targets[reply->rank].pending;
    struct vb_operation *operation = vb_operation_find(pending, reply->serial);
    pending->refused |= reply->refused;
    if (!operation)
        return;
    operation->refused |= reply->refused;
    if (operation->result.size) {
        vb_cursor_seek(&operation->result, reply->position);
        vb_cursor_unpack(&operation->result, reply + 1, (int64_t)(size - sizeof *reply));
    }
    vb_operation_note_reply(operation);
}

VB_PACKET_RECEIVER(VB_PACKET_OSC_REPLY, receive_reply);
