// The origin's side of osc/wire.h.
#include "osc/requests.h"
#include "osc/transfer.h"

// Bounds what one origin can queue for one target, at either end.
#define MOST_UNCONFIRMED (512 * VB_KIB)

// A larger program costs more in each packet than a list of that packet's blocks.
#define LARGEST_PROGRAM 1024

static uint64_t request_bytes;
VB_COUNTER(request_bytes, "osc_request_bytes", VB_BYTES,
           "Bytes put, got and accumulated through requests to the target's processor.");

struct packet {
    struct vb_wire_request header;
    char body[VB_WIRE_MAX - sizeof(struct vb_wire_request)];
};

static void address_to(struct vb_wire_request *header, const struct vb_traffic *traffic)
{
    header->window = traffic->win->comm->context;
    header->rank = traffic->rank;
}

static struct vb_operation *ask(struct vb_traffic *traffic, struct vb_wire_request header,
                                void *answer, size_t answer_size)
{
    struct vb_operation *operation = vb_operation_new(traffic);
    vb_cursor_init_bytes(&operation->result, answer, answer ? (int64_t)answer_size : 0);
    operation->replies = 1;
    address_to(&header, traffic);
    header.serial = operation->serial;
    traffic->unanswered = false;
    vb_packet_send(traffic->peer, VB_PACKET_OSC_REQUEST, &header, sizeof header, NULL, 0, true);
    return operation;
}

struct vb_operation *vb_ask_to_confirm(struct vb_traffic *traffic)
{
    traffic->unconfirmed = 0;
    return ask(traffic, (struct vb_wire_request){.subject = VB_WIRE_CONFIRM}, NULL, 0);
}

struct vb_operation *vb_ask_to_add(struct vb_traffic *traffic, enum vb_word word, int64_t addend,
                                   uint64_t *old)
{
    struct vb_wire_request header = {.subject = VB_WIRE_ADD, .address = word, .position = addend};
    return ask(traffic, header, old, sizeof *old);
}

void vb_ask_to_store(struct vb_traffic *traffic, int word, uint64_t value)
{
    struct vb_wire_request header = {
        .subject = VB_WIRE_STORE, .address = word, .position = (int64_t)value};
    address_to(&header, traffic);
    vb_packet_send(traffic->peer, VB_PACKET_OSC_REQUEST, &header, sizeof header, NULL, 0, true);
}

struct vb_operation *vb_ask_to_read(struct vb_traffic *traffic, int first, int count,
                                    uint64_t *values)
{
    struct vb_wire_request header = {.subject = VB_WIRE_READ, .address = first, .size = count};
    return ask(traffic, header, values, count * sizeof *values);
}

struct vb_operation *vb_ask_for_state(struct vb_traffic *traffic, enum vb_wire_subject subject,
                                      int other, uint64_t *state)
{
    struct vb_wire_request header = {.subject = subject, .address = other};
    return ask(traffic, header, state, sizeof *state);
}

struct vb_operation *vb_ask_for_segment(struct vb_traffic *traffic, uint64_t address,
                                        struct vb_wire_region *region)
{
    struct vb_wire_request header = {.subject = VB_WIRE_FIND, .address = address};
    return ask(traffic, header, region, sizeof *region);
}

static int64_t whole_elements(const struct vb_transfer *transfer, int64_t bytes)
{
    if (!vb_transfer_accumulates(transfer))
        return bytes;
    return bytes - bytes % vb_element_types[transfer->element].size;
}

// Half of the room is for the list. Returns the bytes of data that it describes.
static int64_t list_blocks(const struct vb_transfer *transfer, struct packet *packet, int64_t room,
                           int64_t bytes)
{
    struct vb_cursor remote = transfer->remote;
    struct iovec *list = (struct iovec *)packet->body;
    int capacity = (int)(room / 2 / (int64_t)sizeof *list);
    int count = vb_cursor_list(&remote, list, capacity, vb_min(bytes, room / 2));
    int64_t listed = remote.position - transfer->remote.position;
    bytes = whole_elements(transfer, listed);
    if (bytes < listed) {
        remote = transfer->remote;
        count = vb_cursor_list(&remote, list, capacity, bytes);
    }
    packet->header.subject = VB_WIRE_BLOCKS;
    packet->header.layout_size = count * sizeof *list;
    return bytes;
}

// Says where the next bytes go at the target. Returns how many of them the packet has room for.
static int64_t describe(const struct vb_transfer *transfer, struct packet *packet, int64_t room,
                        int64_t bytes)
{
    const struct vb_cursor *remote = &transfer->remote;
    struct vb_wire_request *header = &packet->header;
    if (vb_cursor_is_dense(remote)) {
        header->subject = VB_WIRE_RUN;
        header->address = (uintptr_t)vb_cursor_address(remote);
    } else if (remote->program->bytes <= LARGEST_PROGRAM && transfer->in_one_region) {
        header->subject = VB_WIRE_PROGRAM;
        header->address = (uintptr_t)remote->base;
        header->layout_size = vb_round_up(remote->program->bytes, 8);
        memcpy(packet->body, remote->program, remote->program->bytes);
    } else {
        return list_blocks(transfer, packet, room, bytes);
    }
    room -= header->layout_size;
    return bytes <= room ? bytes : whole_elements(transfer, room);
}

static void expect_reply(struct vb_transfer *transfer, struct vb_wire_request *header)
{
    struct vb_operation *operation = vb_transfer_operation(transfer);
    operation->result = transfer->result;
    operation->replies++;
    header->serial = operation->serial;
    transfer->result.position += header->bytes;
}

static int64_t send_some(struct vb_transfer *transfer, struct vb_traffic *traffic, int64_t bytes)
{
    struct packet packet;
    struct vb_wire_request *header = &packet.header;
    *header = (struct vb_wire_request){.position = transfer->remote.position,
                                       .size = transfer->remote.size,
                                       .op = transfer->op,
                                       .element = transfer->element};
    address_to(header, traffic);
    int64_t largest = vb_min((int64_t)vb_packet_max(traffic->peer), VB_WIRE_MAX);
    header->bytes = bytes = describe(transfer, &packet, largest - (int64_t)sizeof *header, bytes);
    transfer->remote.position += bytes;

    char *operand = packet.body + header->layout_size;
    size_t operand_size = transfer->sends ? bytes : 0;
    if (transfer->sends && vb_cursor_is_dense(&transfer->origin) && !transfer->compare) {
        operand = vb_cursor_address(&transfer->origin);
        transfer->origin.position += bytes;
    } else if (transfer->sends) {
        vb_cursor_pack(&transfer->origin, operand, bytes);
    }
    if (transfer->compare) {
        memcpy(operand + bytes, transfer->compare, bytes);
        operand_size += bytes;
    }
    if (transfer->fetches)
        expect_reply(transfer, header);
    vb_packet_send(traffic->peer, VB_PACKET_OSC_REQUEST, header,
                   sizeof *header + header->layout_size, operand, operand_size, true);
    traffic->unconfirmed += (int64_t)sizeof *header + header->layout_size + bytes;
    traffic->unanswered = !transfer->fetches;
    return bytes;
}

void vb_transfer_by_requests(struct vb_transfer *transfer, int64_t bytes)
{
    struct vb_traffic *traffic = vb_traffic_to(transfer->win, transfer->rank);
    request_bytes += bytes;
    while (bytes > 0) {
        bytes -= send_some(transfer, traffic, bytes);
        if (traffic->unconfirmed > MOST_UNCONFIRMED) {
            struct vb_operation *confirmation = vb_ask_to_confirm(traffic);
            vb_operation_await(confirmation, 0);
            vb_operation_let_go(confirmation);
        }
    }
}

static void receive_reply(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size)
{
    const struct vb_wire_reply *reply = bytes;
    const struct vb_win *win = vb_win_find(reply->window);
    if (!win || from->failure)
        return;
    struct vb_traffic *traffic = win->targets[reply->rank].traffic;
    struct vb_operation *operation = vb_operation_find(traffic, reply->serial);
    traffic->refused |= reply->refused;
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
