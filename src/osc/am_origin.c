// The origin's side of osc/am.h.
#include "osc/am.h"
#include "util/memory.h"

// Bounds what one origin can queue for one target, at either end.
#define MOST_UNACKNOWLEDGED (512 * VB_KIB)

// A larger program costs more in each packet than a list of that packet's blocks.
#define LARGEST_PROGRAM 1024

VB_ENDPOINT_COUNTER(request_bytes, "osc_request_bytes", VB_BYTES,
                    "Bytes put, got and accumulated through requests to the target's processor.");

// `reply_to` is the operation that expects a reply, or NULL.
static void send_request(struct vb_target *target, struct vb_am_request *header,
                         const void *operand, size_t operand_size, struct vb_operation *reply_to)
{
    header->window = target->win->comm->context;
    if (reply_to) {
        if (!reply_to->id)
            reply_to->id = vb_id_add(&target->win->operation_ids, reply_to);
        header->id = reply_to->id;
        reply_to->replies++;
    }
    target->unanswered = !reply_to;
    if (!reply_to &&
        target->peer->transport->defer) // It can leave with the call that completes it.
        target->peer->transport->defer(target->peer);
    vb_packet_send(target->peer, VB_PACKET_OSC_REQUEST, header,
                   sizeof *header + header->layout_size, operand, operand_size, true);
}

struct vb_operation *vb_am_ask(struct vb_target *target, enum vb_am_type type, uint64_t address,
                               int64_t value, void *answer, size_t answer_size)
{
    struct vb_operation *operation = vb_operation_new(target);
    struct vb_am_request header = {.type = type, .address = address, .value = value};
    vb_cursor_init_bytes(&operation->result, answer, answer ? (int64_t)answer_size : 0);
    if (type == VB_AM_ACK)
        target->unacknowledged = 0;
    send_request(target, &header, NULL, 0, operation);
    return operation;
}

// Makes a program of one table that lists the next blocks, in at most `room` bytes.
static void list_blocks(struct vb_cursor remote, struct vb_program *program, int64_t room,
                        int64_t bytes)
{
    struct iovec list[VB_AM_MAX / 2 / sizeof(struct iovec)];
    struct vb_block *blocks = (struct vb_block *)(program + 1);
    int capacity = (int)((room - sizeof *program) / sizeof *blocks) - 1;
    int count = vb_cursor_list(&remote, list, capacity, bytes);
    int64_t size = 0;
    for (int at = 0; at < count; size += (int64_t)list[at++].iov_len)
        blocks[at] = (struct vb_block){(intptr_t)list[at].iov_base - (intptr_t)remote.base, size};
    blocks[count] = (struct vb_block){0, size};
    *program = (struct vb_program){.bytes = (char *)&blocks[count + 1] - (char *)program,
                                   .size = size,
                                   .blocks = count,
                                   .root = {.count = 1,
                                            .size = size,
                                            .table = sizeof *program,
                                            .length = count,
                                            .body = VB_BODY_BLOCKS}};
}

// Says where the next bytes go at the target. Returns how many of them the request has room for.
static int64_t describe(const struct vb_rma *rma, struct vb_am_request *header,
                        struct vb_program *program, int64_t bytes)
{
    const struct vb_cursor *remote = &rma->remote;
    int64_t room = vb_am_room(rma->target->peer);
    bool is_bulk = vb_am_may_be_bulk(rma->target->peer, rma->op);
    bytes = vb_min(bytes, VB_AM_BULK_MAX);
    bool is_dynamic = rma->target->win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    header->address = (uintptr_t)remote->base - (is_dynamic ? 0 : rma->memory.start);
    if (vb_cursor_is_dense(remote)) {
        header->address += remote->position;
    } else if (remote->program->bytes <= LARGEST_PROGRAM) {
        memcpy(program, remote->program, remote->program->bytes);
        header->layout_size = program->bytes;
        header->value = remote->position;
    } else {
        list_blocks(*remote, program, room / 2, is_bulk ? bytes : vb_min(bytes, room / 2));
        header->layout_size = program->bytes;
        bytes = program->size;
    }
    if (!is_bulk)
        bytes = vb_min(bytes, room - header->layout_size);
    return vb_rma_accumulates(rma->op) ? bytes - bytes % vb_element_types[rma->element].size
                                       : bytes;
}

// A put that leaves as room comes, straight from its buffer. It is a part of its operation.
struct bulk_put {
    struct vb_outgoing outgoing;
    struct vb_operation *operation;
    struct vb_cursor origin;
    struct vb_am_request header; // Its layout follows.
};

static bool emit_put(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct bulk_put *put = VB_CONTAINER(outgoing, struct bulk_put, outgoing);
    struct vb_am_request *request = &put->header;
    struct vb_payload_header header = {VB_PACKET_OSC_REQUEST, request,
                                       sizeof *request + request->layout_size, true};
    for (int64_t sent = 1; sent && request->position < request->bytes; request->position += sent)
        sent = vb_payload_send(peer, header, &put->origin, request->bytes - request->position);
    return request->position == request->bytes;
}

static void put_left(struct vb_outgoing *outgoing, VB_UNUSED struct vb_peer *peer)
{
    struct bulk_put *put = VB_CONTAINER(outgoing, struct bulk_put, outgoing);
    put->operation->queued--;
    vb_operation_retire_if_done(put->operation);
    free(put);
}

static void queue_put(struct vb_rma *rma, const struct vb_am_request *header)
{
    struct bulk_put *put = vb_alloc(sizeof *put + header->layout_size);
    *put = (struct bulk_put){
        {.emit = emit_put, .left = put_left}, vb_rma_operation(rma), rma->origin, *header};
    memcpy(put + 1, header + 1, header->layout_size);
    put->header.window = rma->target->win->comm->context;
    put->operation->queued++;
    rma->origin.position += header->bytes;
    rma->target->unanswered = true;
    vb_packet_queue(rma->target->peer, &put->outgoing);
}

static int64_t send_some(struct vb_rma *rma, int64_t bytes)
{
    struct {
        struct vb_am_request header;
        char body[VB_AM_MAX - sizeof(struct vb_am_request)];
    } packet;
    struct vb_am_request *header = &packet.header;
    *header = (struct vb_am_request){
        .position = rma->result.position, .op = rma->op, .element = rma->element};
    header->bytes = bytes = describe(rma, header, (struct vb_program *)packet.body, bytes);
    rma->remote.position += bytes;
    bool is_bulk = header->layout_size + bytes > vb_am_room(rma->target->peer);
    rma->target->unacknowledged +=
        (int64_t)sizeof *header + header->layout_size + (is_bulk ? 0 : bytes);
    if (is_bulk && rma->op == VB_OP_PUT) {
        queue_put(rma, header);
        return bytes;
    }

    char *operand = packet.body + header->layout_size;
    int64_t operand_size = vb_rma_sends(rma->op) ? bytes : 0;
    if (rma->op == VB_OP_COMPARE_SWAP) {
        vb_cursor_pack(&rma->origin, operand, bytes);
        memcpy(operand + bytes, rma->compare, bytes);
        operand_size += bytes;
    } else if (vb_cursor_is_plain(&rma->origin)) {
        operand = vb_cursor_address(&rma->origin);
        rma->origin.position += operand_size;
    } else {
        vb_cursor_pack(&rma->origin, operand, operand_size);
    }
    if (rma->fetches) {
        vb_rma_operation(rma)->result = rma->result;
        rma->result.position += bytes;
    }
    send_request(rma->target, header, operand, operand_size, rma->fetches ? rma->operation : NULL);
    return bytes;
}

void vb_rma_by_am(struct vb_rma *rma, int64_t bytes)
{
    request_bytes[rma->target->win->endpoint->index].value += bytes;
    while (bytes > 0) {
        bytes -= send_some(rma, bytes);
        if (rma->target->unacknowledged > MOST_UNACKNOWLEDGED)
            vb_operation_finish(vb_am_ask(rma->target, VB_AM_ACK, 0, 0, NULL, 0));
    }
}

static bool take_reply(struct vb_win *win, struct vb_peer *from, const struct vb_am_reply *reply,
                       int64_t bytes)
{
    if (reply->refused) {
        struct vb_target *target = vb_target_if_used(win, from);
        if (!target)
            return false;
        target->refused = true;
    }
    struct vb_operation *operation = vb_id_find(&win->operation_ids, reply->id);
    if (!operation || operation->target->peer != from || operation->replies == 0)
        return reply->refused && !reply->id;
    if (operation->result.size) {
        if (reply->position < 0 || bytes > operation->result.size - reply->position)
            return false;
        vb_cursor_seek(&operation->result, reply->position);
        vb_cursor_unpack(&operation->result, reply + 1, bytes);
        bytes +=
            vb_payload_read_on(from, &operation->result, vb_cursor_remaining(&operation->result));
    }
    operation->refused |= reply->refused != 0;
    operation->replies -= reply->refused || (uint32_t)(reply->position + bytes) == reply->end;
    vb_operation_retire_if_done(operation);
    return true;
}

void vb_am_receive_reply(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                         size_t size)
{
    const struct vb_am_reply *reply = bytes;
    struct vb_win *win = vb_win_named_by(from, reply->window);
    if (win && !from->failure && !take_reply(win, from, reply, (int64_t)(size - sizeof *reply)))
        vb_peer_reject(from, "a one-sided reply that was not asked for");
}
