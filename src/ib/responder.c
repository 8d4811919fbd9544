// Responding to the reads, flushes and atomics of ib/emulation.h. An atomic goes through this
// process's queue pair to itself, so it is atomic against those of peers that have queue pairs.
#include "boot/boot.h"
#include "ib/cache.h"
#include "ib/connect.h"
#include "ib/emulation.h"
#include "ib/ib.h"

// False while it is under way, or if the connection has failed.
static bool perform_atomic(struct vb_ib_datagram_end *end, struct vb_ib_response *response)
{
    const struct vb_ib_request *request = &response->request;
    struct vb_peer *self = vb_peer_get(vb_boot.rank);
    if (!response->has_begun) {
        const struct vb_ib_region *region = vb_ib_emulation_admit(end, request);
        if (!region)
            return false;
        response->has_begun = true;
        end->loopback.failed = vb_ib_connection_of(self)->datagrams;
        if (!end->loopback.failed) {
            vb_rdma_atomic(&(struct vb_rdma_target){self, request->address, &region->base.key},
                           &(struct vb_rdma_atomic){request->swaps, request->operand,
                                                    request->expected, &end->loopback_result},
                           0, &end->loopback);
            vb_ib_atomics--; // Its origin has counted it.
        }
    }
    if (end->loopback.failed) {
        vb_failure_set("its atomic operation could not be served here: %s",
                       self->failure ?: "this rank has no queue pair for that.");
        vb_ib_connection_fail(end->connection);
    }
    return !end->loopback.pending && !end->loopback.failed;
}

// Stages the next part of the response. False if there is none yet.
static bool stage(struct vb_ib_datagram_end *end, struct vb_ib_response *response, size_t size)
{
    const struct vb_ib_request *request = &response->request;
    const void *from = (void *)(uintptr_t)request->address;
    if (request->kind == VB_IB_ATOMIC) {
        if (!perform_atomic(end, response))
            return false;
        from = &end->loopback_result;
    } else if (size > 0 && !vb_ib_emulation_admit(end, request)) {
        return false;
    }
    if (size > 0)
        vb_ib_copy(vb_ib_staged.bytes, from, size, from);
    return true;
}

bool vb_ib_responses_post(struct vb_ib_datagram_end *end)
{
    while (end->response_count > 0) {
        struct vb_ib_response *response =
            VB_CONTAINER(end->responses.next, struct vb_ib_response, link);
        struct vb_ib_request *left = &response->request;
        size_t size =
            left->kind == VB_IB_FLUSH ? 0 : vb_min((int64_t)left->size, VB_IB_BULK_PACKET);
        if (!vb_ib_flow_has_room(&end->flow, VB_IB_BULK_SEGMENTS) || !stage(end, response, size))
            return false;
        left->address += size;
        left->size -= size;
        if (size == 0 || left->size == 0)
            vb_ib_emulation_end_response(end, response);
        vb_ib_send_staged(end, VB_IB_RESPONSE, size, 0);
        vb_ib.has_activity = true;
    }
    return true;
}
