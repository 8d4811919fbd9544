// The target's side of osc/am.h.
#include "osc/handover.h"
#include "osc/load_store.h"
#include "osc/records.h"
#include "util/memory.h"

// What serving gives in place of the size of its answer.
enum { REFUSED = -1, MALFORMED = -2, QUEUED = -3 };

VB_ENDPOINT_COUNTER(requests_served, "osc_requests_served", VB_EVENTS,
                    "One-sided requests that this rank's processor served as their target.");

// Origins check every access, so this fails only if the user took memory away too soon.
static bool exposes(void *window, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    const struct vb_win *win = window;
    uint64_t start = (uintptr_t)run;
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return vb_win_holds(win->bytes, (int64_t)(start - (uintptr_t)win->base),
                            (struct vb_span){0, bytes});
    for (uint64_t at = start; at - start < (uint64_t)bytes;) {
        const struct vb_attachment *attachment = vb_attachments_holding(&win->attached, at);
        if (!attachment)
            return false;
        at = attachment->end;
    }
    return true;
}

// Only data must be exposed, and not the gaps in it.
static bool exposes_all(struct vb_win *win, struct vb_cursor cursor, struct vb_span span)
{
    if (exposes(win, vb_displace(cursor.base, span.offset), span.bytes, VB_ELEMENT_BYTE))
        return true;
    vb_cursor_visit(&cursor, vb_cursor_remaining(&cursor), exposes, win);
    return vb_cursor_remaining(&cursor) == 0;
}

static bool is_well_formed(struct vb_peer *from, const struct vb_am_request *request, size_t size)
{
    unsigned op = request->op, operands = vb_rma_sends(op) + (op == VB_OP_COMPARE_SWAP);
    const struct vb_type *type = &vb_element_types[request->element];
    int64_t data_size = (int64_t)(size - sizeof *request) - request->layout_size;
    if (op == VB_OP_PUT && vb_peer_takes_payloads(from))
        return data_size >= 0 && request->position >= 0 && request->position < request->bytes &&
               data_size <= request->bytes - request->position;
    if (request->bytes == 0 || data_size != (int64_t)operands * request->bytes ||
        (request->bytes > vb_am_room(from) && !vb_am_may_be_bulk(from, op)) ||
        (op == VB_OP_PUT && request->position))
        return false;
    if (op == VB_OP_COMPARE_SWAP)
        return request->bytes <= VB_COMPARE_MAX;
    return !vb_rma_accumulates(op) ||
           (op - VB_OP_NULL < VB_OP_IDS && type->size && request->bytes % type->size == 0 &&
            vb_op_check_accumulate(vb_op_with_id(op), type) == MPI_SUCCESS);
}

// Sets a cursor over the bytes of an access, and gives 0.
static int64_t locate(struct vb_win *win, const struct vb_am_request *request,
                      struct vb_cursor *target)
{
    struct vb_span span = {0, request->bytes};
    char *base = vb_displace(win->base, (int64_t)request->address);
    vb_cursor_init_bytes(target, base, request->bytes);
    if (request->layout_size) {
        const struct vb_program *program = (const void *)(request + 1);
        if (!vb_layout_measure(program, request->layout_size, request->value, span.bytes, &span))
            return MALFORMED;
        vb_cursor_init_program(target, base, request->value + request->bytes, program);
        vb_cursor_seek(target, request->value);
    }
    if (!exposes_all(win, *target, span))
        return REFUSED;
    target->memory = vb_memory_kind_of(vb_displace(base, span.offset));
    return 0;
}

static struct vb_am_reply reply_to(const struct vb_am_request *request, int64_t fetched)
{
    return (struct vb_am_reply){request->position, request->window, request->id, fetched < 0,
                                request->position + fetched};
}

// A get whose reply leaves as room comes, straight from the window.
struct bulk_get {
    struct vb_outgoing outgoing;
    int64_t sent;
    struct vb_am_request request; // Its layout follows.
};

// The memory may have been taken away since the last time.
static bool emit_reply(struct vb_outgoing *outgoing, struct vb_peer *peer)
{
    struct bulk_get *get = VB_CONTAINER(outgoing, struct bulk_get, outgoing);
    const struct vb_am_request *request = &get->request;
    struct vb_win *win = vb_win_named_by(peer, request->window);
    struct vb_cursor data;
    struct vb_am_reply *refusal = vb_packet_reserve(peer, sizeof *refusal),
                       reply = reply_to(request, request->bytes);
    if (!refusal)
        return false;
    if (!win || !win->sync || locate(win, request, &data)) {
        *refusal = reply_to(request, REFUSED);
        vb_packet_commit(peer, VB_PACKET_OSC_REPLY, sizeof *refusal, false);
        return true;
    }
    data.position += get->sent;
    for (int64_t sent = 1; sent && get->sent < request->bytes; get->sent += sent) {
        reply.position = request->position + get->sent;
        sent = vb_payload_send(
            peer, (struct vb_payload_header){VB_PACKET_OSC_REPLY, &reply, .size = sizeof reply},
            &data, vb_cursor_remaining(&data));
    }
    return get->sent == request->bytes;
}

static void reply_left(struct vb_outgoing *outgoing, VB_UNUSED struct vb_peer *peer)
{
    free(VB_CONTAINER(outgoing, struct bulk_get, outgoing));
}

static int64_t queue_reply(struct vb_peer *from, const struct vb_am_request *request)
{
    struct bulk_get *get = vb_alloc(sizeof *get + request->layout_size);
    *get = (struct bulk_get){{.emit = emit_reply, .left = reply_left}, .request = *request};
    memcpy(get + 1, request + 1, request->layout_size);
    vb_packet_queue(from, &get->outgoing);
    return QUEUED;
}

static int64_t serve_access(struct vb_win *win, struct vb_peer *from,
                            const struct vb_am_request *request, size_t size, void *fetched)
{
    struct vb_cursor target;
    int64_t trouble =
        is_well_formed(from, request, size) ? locate(win, request, &target) : MALFORMED;
    if (trouble)
        return trouble;
    const char *operand = (const char *)(request + 1) + request->layout_size;
    if (request->op == VB_OP_PUT) {
        target.position += request->position;
        vb_cursor_unpack(&target, operand, (const char *)request + size - operand);
        vb_payload_read_on(from, &target, vb_cursor_remaining(&target));
        return 0;
    }
    if (request->bytes > vb_am_room(from))
        return queue_reply(from, request);
    struct vb_cursor before = target;
    if (vb_rma_accumulates(request->op))
        vb_accumulator_enter(win, win->sync);
    if (request->id)
        vb_cursor_pack(&before, fetched, request->bytes);
    vb_apply(request->op, request->element, &target, operand, request->bytes);
    if (vb_rma_accumulates(request->op))
        vb_accumulator_leave(win->sync);
    return request->bytes;
}

static int64_t serve_sync(struct vb_win *win, const struct vb_am_request *request, uint64_t *answer)
{
    uint64_t count = request->type == VB_AM_READ ? request->value : 1;
    if (count > VB_SYNC_AT_ONCE || request->address >= vb_sync_field_count(win) ||
        count > vb_sync_field_count(win) - request->address)
        return MALFORMED;
    vb_sync_apply(win->sync, request->type, (int)request->address, request->value, answer);
    return request->type == VB_AM_STORE ? 0 : (int64_t)(count * sizeof *answer);
}

static int64_t find_attachment(struct vb_win *win, const struct vb_peer *from, uint64_t address,
                               void *answer)
{
    const struct vb_attachment *found = vb_attachments_holding(&win->attached, address);
    int rank = vb_group_rank_of(win->comm->group, from->id);
    if (rank == MPI_UNDEFINED)
        return MALFORMED;
    if (found && win->sync_route != VB_SYNC_MAPPED)
        vb_target_of(win, rank)->has_learnt = true;
    struct vb_am_attachment reply = {win->sync->fields[VB_SYNC_VERSION],
                                     found ? *found : (struct vb_attachment){0}};
    memcpy(answer, &reply, sizeof reply);
    return sizeof reply;
}

static int64_t serve_records(struct vb_win *win, const struct vb_am_request *request, void *answer)
{
    if (!vb_win_has_sparse_records(win) || request->address >= (uint64_t)win->size)
        return MALFORMED;
    if (request->type == VB_AM_RECORD) {
        vb_records_set(win, (int)request->address, request->value);
        return 0;
    }
    struct vb_blockers blockers = vb_records_search(win, (int)request->address, request->value);
    memcpy(answer, &blockers, sizeof blockers);
    return sizeof blockers;
}

static int64_t tell_descriptor(const struct vb_win *win, void *answer)
{
    struct vb_win_descriptor own = vb_win_own_descriptor(win);
    memcpy(answer, &own, sizeof own);
    return sizeof own;
}

static int64_t tell_state(struct vb_win *win, const struct vb_am_request *request, uint64_t *answer)
{
    *answer = 0;
    if (!win)
        return sizeof *answer;
    if (request->address >= (uint64_t)win->size)
        return MALFORMED;
    win->global_is_disabled |= request->type == VB_AM_DISABLE_GLOBAL;
    *answer = VB_STATE_HAS_WINDOW | (win->subtree_is_freeing ? 0 : VB_STATE_MAY_ACCESS) |
              (win->holds_global ? VB_STATE_HOLDS_GLOBAL : 0) |
              (vb_win_peer(win, (int)request->address)->failure ? VB_STATE_HAS_LOST : 0);
    return sizeof *answer;
}

static int64_t serve(struct vb_win *win, struct vb_peer *from, const struct vb_am_request *request,
                     size_t size, uint64_t *answer)
{
    if (request->type == VB_AM_STATE || request->type == VB_AM_DISABLE_GLOBAL)
        return tell_state(win, request, answer);
    if (!win || !win->sync)
        return REFUSED;
    switch (request->type) {
    case VB_AM_ACCESS:
        return serve_access(win, from, request, size, answer);
    case VB_AM_ACK:
    case VB_AM_HAND_OVER:
        return 0;
    case VB_AM_FIND:
        return find_attachment(win, from, request->address, answer);
    case VB_AM_DESCRIBE:
        return tell_descriptor(win, answer);
    case VB_AM_RECORD:
    case VB_AM_SEARCH:
        return serve_records(win, request, answer);
    default:
        return request->type <= VB_AM_READ ? serve_sync(win, request, answer) : MALFORMED;
    }
}

static bool needs_handover(const struct vb_am_request *request)
{
    return request->type == VB_AM_HAND_OVER ||
           (request->type == VB_AM_ACCESS && vb_rma_accumulates(request->op) &&
            vb_elements[request->element].is_word);
}

void vb_am_receive_request(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                           size_t size)
{
    const struct vb_am_request *request = bytes;
    struct vb_win *win = vb_win_named_by(from, request->window);
    if (win && needs_handover(request))
        vb_handover_begin(win);
    if (win && win->handover) { // Requests of all types keep their order.
        vb_handover_hold(win->handover, from, bytes, size);
        return;
    }
    uint64_t answer[VB_AM_MAX / sizeof(uint64_t)];
    int64_t fetched = serve(win, from, request, size, answer);
    struct vb_am_reply reply = reply_to(request, fetched);
    requests_served[from->endpoint->index].value += request->op != VB_OP_PUT || !request->position;
    if (fetched == MALFORMED)
        vb_peer_reject(from, "a malformed one-sided request");
    else if (fetched != QUEUED && (reply.id || reply.refused))
        vb_packet_send(from, VB_PACKET_OSC_REPLY, &reply, sizeof reply, answer, vb_max(fetched, 0),
                       false);
}
