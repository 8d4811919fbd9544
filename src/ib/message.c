#include "ib/message.h"
#include "ib/chain.h"
#include <string.h>

struct vb_ib_staged vb_ib_staged;

void vb_ib_send_staged(struct vb_ib_datagram_end *end, enum vb_ib_control kind, size_t size,
                       unsigned flags)
{
    vb_ib_staged.header = (struct vb_ib_header){.size = size, .kind = kind, .is_control = true};
    vb_ib_count_flow_message(end, &vb_ib_staged.header, sizeof vb_ib_staged.header + size);
    vb_ib_datagrams_send(end, &vb_ib_staged, sizeof vb_ib_staged.header + size, flags);
}

void vb_ib_ask_for_ack(struct vb_ib_datagram_end *end)
{
    if (end->flow.queued > 0)
        vb_ib_send_staged(end, VB_IB_CREDITS, 0, VB_IB_FLOW_IS_NOTICE | VB_IB_FLOW_ASKS_ACK);
}

// One that is not sent inline is signalled, so that its buffer comes back even if nothing follows.
void vb_ib_post_message(struct vb_ib_connection *connection, uint32_t size, unsigned flags,
                        enum vb_ib_purpose purpose)
{
    struct vb_ib_qp *qp = &connection->first;
    struct vb_ib_header *header = (void *)vb_ib.free_buffers->bytes;
    header->credits = connection->owed;
    connection->owed = 0;
    struct ibv_sge data = {(uintptr_t)header, size, qp->rail->bounce_buffers->lkey};
    struct ibv_send_wr request = {
        .opcode = IBV_WR_SEND, .sg_list = &data, .num_sge = 1, .send_flags = flags};
    if (vb_unlikely(qp == vb_ib_corked_qp)) {
        struct vb_ib_bounce *buffer = vb_ib_bounce_take();
        vb_ib_chain_add(&request, purpose)->buffer = buffer;
        return;
    }
    if (size > qp->inline_max) {
        struct vb_ib_bounce *buffer = vb_ib_bounce_take();
        vb_ib_qp_post(qp, &request, purpose, NULL)->buffer = buffer;
        return;
    }
    request.send_flags |= IBV_SEND_INLINE;
    if (flags & IBV_SEND_SIGNALED)
        vb_ib_qp_post(qp, &request, purpose, NULL);
    else
        vb_ib_qp_post_quietly(qp, &request, purpose);
}

bool vb_ib_send_control(struct vb_ib_connection *connection, enum vb_ib_control kind,
                        const void *bytes, size_t size)
{
    if (!connection->is_ready || !vb_ib_can_post(connection))
        return false;
    struct vb_ib_header *header = (void *)vb_ib.free_buffers->bytes;
    *header = (struct vb_ib_header){.size = size, .kind = kind, .is_control = true};
    if (size)
        memcpy(header + 1, bytes, size);
    static const unsigned flags[] = {[VB_IB_STRIPING] = IBV_SEND_SOLICITED,
                                     [VB_IB_FINALIZED] = IBV_SEND_SOLICITED | IBV_SEND_SIGNALED,
                                     [VB_IB_GOODBYE] = IBV_SEND_SIGNALED};
    vb_ib_post_message(connection, sizeof *header + size, flags[kind], VB_IB_FOR_CONTROL);
    return true;
}
