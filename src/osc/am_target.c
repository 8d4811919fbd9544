// The target's side of osc/am.h.
#include "osc/access.h"
#include "osc/am.h"

static uint64_t requests_served;
VB_COUNTER(requests_served, "osc_requests_served", VB_EVENTS,
           "One-sided requests that this rank's processor served as their target.");

struct answer {
    struct vb_am_reply header;
    _Alignas(8) char data[VB_AM_MAX];
};

// Origins check every access, so this fails only if the user took memory away too soon.
static bool exposes(const struct vb_win *win, uint64_t start, uint64_t bytes)
{
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        uint64_t offset = start - (uintptr_t)win->base;
        return offset <= (uint64_t)win->bytes && bytes <= win->bytes - offset;
    }
    for (uint64_t end = start + bytes; start < end;) {
        const struct vb_attachment *attachment = vb_attachments_holding(&win->attached, start);
        if (!attachment)
            return false;
        start = attachment->end;
    }
    return true;
}

static bool accumulates(const struct vb_am_request *request)
{
    return request->op != VB_OP_PUT && request->op != VB_OP_GET;
}

static const void *operand_of(const struct vb_am_request *request)
{
    return (const char *)(request + 1) + request->layout_size;
}

static void access_cursor(const struct vb_am_request *request, struct vb_cursor target,
                          char *fetched)
{
    struct vb_cursor before = target;
    if (request->serial)
        vb_cursor_pack(&before, fetched, request->bytes);
    vb_apply(request->op, request->element, &target, operand_of(request), request->bytes);
}

static bool access_layout(const struct vb_win *win, const struct vb_am_request *request,
                          char *fetched)
{
    struct vb_cursor target;
    char *base = vb_displace(NULL, (int64_t)request->address);
    vb_cursor_init_bytes(&target, base, request->bytes);
    if (request->type == VB_AM_PROGRAM) {
        vb_cursor_init_program(&target, base, request->size, (const void *)(request + 1));
        vb_cursor_seek(&target, request->position);
    }
    struct vb_span span = vb_cursor_span(&target);
    if (!exposes(win, request->address + span.offset, span.bytes))
        return false;
    access_cursor(request, target, fetched);
    return true;
}

// An element may lie in two blocks, so they are gathered, changed together and scattered again.
static bool access_blocks(const struct vb_win *win, const struct vb_am_request *request,
                          char *fetched)
{
    const struct iovec *blocks = (const void *)(request + 1), *end = operand_of(request);
    for (const struct iovec *block = blocks; block < end; block++)
        if (!exposes(win, (uintptr_t)block->iov_base, block->iov_len))
            return false;
    char packed[VB_AM_MAX / 2];
    struct vb_cursor cursor;
    vb_cursor_init_bytes(&cursor, packed, request->bytes);
    for (const struct iovec *block = blocks; request->op != VB_OP_PUT && block < end; block++)
        vb_cursor_unpack(&cursor, block->iov_base, (int64_t)block->iov_len);
    vb_cursor_seek(&cursor, 0);
    access_cursor(request, cursor, fetched);
    bool writes = request->op != VB_OP_GET && request->op != VB_OP_NO_OP;
    for (const struct iovec *block = blocks; writes && block < end; block++)
        vb_cursor_pack(&cursor, block->iov_base, (int64_t)block->iov_len);
    return true;
}

// These return the bytes of the answer, or -1 to refuse.
static int64_t serve_access(struct vb_win *win, const struct vb_am_request *request,
                            struct answer *answer)
{
    struct vb_sync_block *sync = win->targets[win->rank].sync;
    if (accumulates(request))
        vb_accumulator_enter(win, sync);
    bool done = request->type == VB_AM_BLOCKS ? access_blocks(win, request, answer->data)
                                              : access_layout(win, request, answer->data);
    if (accumulates(request))
        vb_accumulator_leave(sync);
    answer->header.position = request->position;
    return done ? request->bytes : -1;
}

static int64_t answer_with(struct answer *answer, uint64_t word)
{
    memcpy(answer->data, &word, sizeof word);
    return sizeof word;
}

static uint64_t tell_state(struct vb_win *win, const struct vb_am_request *request)
{
    win->global_is_disabled |= request->type == VB_AM_DISABLE_GLOBAL;
    return VB_STATE_HAS_WINDOW | (win->freeing ? 0 : VB_STATE_MAY_ACCESS) |
           (win->holds_global ? VB_STATE_HOLDS_GLOBAL : 0) |
           (vb_win_peer(win, (int)request->address)->failure ? VB_STATE_HAS_LOST : 0);
}

static int64_t serve(struct vb_win *win, const struct vb_am_request *request, struct answer *answer)
{
    if (request->type == VB_AM_STATE || request->type == VB_AM_DISABLE_GLOBAL)
        return answer_with(answer, win ? tell_state(win, request) : 0);
    if (!win)
        return -1;
    _Atomic uint64_t *words = win->targets[win->rank].sync->fields;
    switch (request->type) {
    case VB_AM_ACK:
        return 0;
    case VB_AM_ADD:
        return answer_with(answer, atomic_fetch_add(&words[request->address], request->position));
    case VB_AM_STORE:
        words[request->address] = request->position;
        return 0;
    case VB_AM_READ:
        memcpy(answer->data, (const void *)&words[request->address], request->size * sizeof *words);
        return request->size * (int64_t)sizeof *words;
    case VB_AM_FIND: {
        const struct vb_attachment *found =
            vb_attachments_holding(&win->attached, request->address);
        struct vb_am_region region = {words[VB_SYNC_VERSION],
                                      found ? *found : (struct vb_attachment){0}};
        region.attachment.region = NULL;
        memcpy(answer->data, &region, sizeof region);
        return sizeof region;
    }
    default:
        return serve_access(win, request, answer);
    }
}

static void receive_request(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                            size_t size VB_UNUSED)
{
    const struct vb_am_request *request = bytes;
    struct vb_win *win = vb_win_find(request->window);
    struct answer answer;
    answer.header = (struct vb_am_reply){
        .window = request->window, .serial = request->serial, .rank = request->rank};
    int64_t fetched = serve(win, request, &answer);
    requests_served++;
    answer.header.refused = fetched < 0;
    if (request->serial || answer.header.refused)
        vb_packet_send(from, VB_PACKET_OSC_REPLY, &answer.header, sizeof answer.header, answer.data,
                       vb_max(fetched, 0), false);
}

VB_PACKET_RECEIVER(VB_PACKET_OSC_REQUEST, receive_request);
