// Ends the messages of a revoked communicator, or of a collective that cannot finish.
#include "p2p/failure.h"
#include "p2p/partitioned.h"
#include "p2p/unexpected.h"

static bool has_context(const struct vb_transfer *transfer, const void *context)
{
    return transfer->entry.envelope.context == *(const uint64_t *)context;
}

// Partitions travel in contexts of their own.
static bool is_partition_on(const struct vb_transfer *transfer, const void *comm)
{
    const struct vb_comm *own = vb_transfer_comm(transfer);
    return own == comm && transfer->entry.envelope.context - own->context >= VB_CONTEXT_USES;
}

static void interrupt(struct vb_comm *comm, enum vb_channel channel, int error_class)
{
    if (comm->revoked)
        vb_rank_table_clear(&comm->peers);
    uint64_t context = comm->context + channel;
    vb_end_transfers(comm->endpoint, has_context, &context, vb_transfer_withdraw, error_class);
    if (!comm->revoked)
        return;
    if (channel == VB_CHANNEL_USER)
        vb_end_transfers(comm->endpoint, is_partition_on, comm, vb_transfer_withdraw,
                         vb_revoked_error(comm));
    vb_unexpected_drop(comm->endpoint, context);
}

// Ending a sibling's transfers may release it.
void vb_p2p_interrupt(struct vb_comm *comm, enum vb_channel channel, int error_class)
{
    interrupt(comm, channel, error_class);
    for (int index = 0; comm->siblings && index < VB_ENDPOINTS; index++) {
        struct vb_comm *sibling = comm->siblings[index];
        if (sibling && sibling != comm) {
            interrupt(vb_comm_retain(sibling), channel, error_class);
            vb_comm_release(sibling);
        }
    }
    if (comm->revoked && channel == VB_CHANNEL_USER)
        vb_partitioned_fail_senders();
}
