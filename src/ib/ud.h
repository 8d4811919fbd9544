// An unreliable datagram queue pair with its buffers, and the routes that such ones send by. A
// datagram that cannot be sent is as good as lost, so a queue pair that fails is just restarted.
#pragma once

#include "ib/rail.h"
#include "util/copy.h"

#define VB_IB_UD_SIGNAL_PERIOD 8

// A datagram queue pair, as a sender must know it. It travels.
struct vb_ib_ud_address {
    struct vb_ib_address address;
    uint32_t qp_number; // Never 0.
    uint32_t queue_key;
};

// Zeroed, it is closed. Its user fills in the first part, and may set `cq.on_wake`.
struct vb_ib_ud {
    // `bytes` is aligned to 8, and good only during the call.
    void (*deliver)(struct vb_ib_ud *ud, const void *bytes, size_t size);
    uint32_t datagram_max; // Longer ones are dropped.
    uint32_t send_depth;   // A power of two.
    uint32_t receive_depth;

    uint32_t inline_max, buffer_size;
    struct ibv_qp *verbs;
    uint64_t posted, completed; // Sends, which take their buffers in turn.
    struct vb_ib_rail *rail;
    struct vb_ib_ud_address address;
    struct vb_ib_cq cq;
    struct ibv_mr *memory;
    struct ibv_send_wr request; // Posting copies it, so one serves for all.
    struct ibv_sge data;
};

// Where a datagram goes.
struct vb_ib_route {
    struct ibv_ah *handle; // It stays until the rail is closed.
    uint32_t qp_number, queue_key;
};

// False with vb_failure(), and then it is closed.
bool vb_ib_ud_open(struct vb_ib_ud *ud, struct vb_ib_rail *rail);
void vb_ib_ud_close(struct vb_ib_ud *ud);

// Its handle is NULL if there is no way.
struct vb_ib_route vb_ib_route_to(struct vb_ib_rail *rail, const struct vb_ib_ud_address *to);

// Delivers some of what has arrived, and frees room to send. True if there was anything.
bool vb_ib_ud_poll(struct vb_ib_ud *ud);

// The same for all that had arrived by the call.
bool vb_ib_ud_drain(struct vb_ib_ud *ud);

static inline bool vb_ib_ud_has_room(const struct vb_ib_ud *ud)
{
    return ud->posted - ud->completed < ud->send_depth;
}

// It needs room. The bytes are free on return. False if the device refuses.
static VB_ALWAYS_INLINE bool vb_ib_ud_send(struct vb_ib_ud *ud, const struct vb_ib_route *route,
                                           const void *bytes, uint32_t size)
{
    struct ibv_send_wr *refused;
    unsigned flags = 0;
    if (vb_likely(size <= ud->inline_max)) {
        flags = IBV_SEND_INLINE;
    } else {
        char *buffer =
            (char *)ud->memory->addr + (ud->posted & (ud->send_depth - 1)) * ud->buffer_size;
        vb_memcpy(buffer, bytes, size);
        bytes = buffer;
        ud->data.lkey = ud->memory->lkey;
    }
    ud->data.addr = (uintptr_t)bytes;
    ud->data.length = size;
    ud->request.wr_id = ++ud->posted * 2 + 1; // A receive's id is even.
    ud->request.send_flags = flags | (ud->posted % VB_IB_UD_SIGNAL_PERIOD ? 0 : IBV_SEND_SIGNALED);
    ud->request.wr.ud.ah = route->handle;
    ud->request.wr.ud.remote_qpn = route->qp_number;
    ud->request.wr.ud.remote_qkey = route->queue_key;
    if (vb_likely(ibv_post_send(ud->verbs, &ud->request, &refused) == 0))
        return true;
    ud->posted--;
    return false;
}
