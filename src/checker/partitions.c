#include "checker/partitions.h"
#include "boot/boot.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "generated/calls.h"
#include "p2p/p2p.h"

// Requests pair up in the order in which they are made, at the receiver.
struct partitioned_side {
    struct partitioned_side *next,
        *last; // With the same envelope and direction; only the first knows the last.
    bool is_send;
    int id;
    const struct vb_site *site;
    struct vb_signature signature;
    struct vb_type *type; // A receive's, which it retains.
    int64_t count;
};

static void pair_up(struct vb_envelope envelope, struct partitioned_side new)
{
    static struct vb_map waiting;
    struct vb_key key = vb_envelope_key(&envelope);
    struct partitioned_side *first = vb_map_get(&waiting, key);
    if (!first || first->is_send == new.is_send) {
        struct partitioned_side *copy = vb_duplicate(&new, sizeof new);
        if (first)
            first->last->next = copy;
        else
            vb_map_put(&waiting, key, first = copy);
        first->last = copy;
        return;
    }
    const struct partitioned_side *send = new.is_send ? &new : first,
                                  *receive = new.is_send ? first : &new;
    enum vb_likeness likeness = vb_signature_fits(&send->signature, receive->count, receive->type);
    if (likeness != VB_SAME_TYPES)
        vb_found(vb_finding_of_likeness(likeness),
                 .parties = {vb_party(send->id, send->site, "sends %s in all, with tag %d",
                                      vb_signature_text(send->signature).text, envelope.tag),
                             vb_party(receive->id, receive->site, "receives that as %s",
                                      vb_signature_text(receive->signature).text)});
    vb_type_release(receive->type);
    vb_map_remove(&waiting, key);
    if (first->next) {
        first->next->last = first->last;
        vb_map_put(&waiting, key, first->next);
    }
    free(first);
}

struct partitioned_send {
    struct vb_envelope envelope;
    struct vb_signature signature;
};

static void hear_send(struct vb_peer *from, struct vb_reader *message)
{
    struct partitioned_send send;
    if (vb_channel_get(message, &send, sizeof send))
        pair_up(send.envelope, (struct partitioned_side){.is_send = true,
                                                         .id = from->id,
                                                         .site = vb_site_get(message),
                                                         .signature = send.signature});
}

void vb_partitions_listen(void)
{
    vb_channel_listen(VB_TOPIC_PARTITIONS, hear_send);
}

// Both calls name their partner as a destination.
void vb_partitions_compare(struct vb_checked_call *call)
{
    struct vb_comm *comm = call->comm;
    int rank = call->facts.ranks[VB_OUTGOING], tag = call->facts.tags[VB_OUTGOING];
    if (rank == MPI_PROC_NULL || !vb_is_checked(vb_comm_peer_id(comm, rank)))
        return;
    const struct vb_buffer_argument *buffer = call->details.buffers;
    int64_t count = buffer->count * call->details.partitions;
    struct vb_signature signature = vb_signature_of(count, buffer->type);
    if (!vb_call_sends(call->facts.function)) {
        vb_type_retain(buffer->type);
        return pair_up(vb_envelope_from(comm, VB_CHANNEL_USER, rank, tag),
                       (struct partitioned_side){.id = vb_boot.rank,
                                                 .site = call->site,
                                                 .signature = signature,
                                                 .type = buffer->type,
                                                 .count = count});
    }
    struct partitioned_send send = {vb_envelope_from(comm, VB_CHANNEL_USER, comm->rank, tag),
                                    signature};
    struct vb_bytes message = vb_wire_begin(VB_TOPIC_PARTITIONS);
    vb_wire_put_bytes(&message, &send, sizeof send);
    vb_site_put(&message, call->site);
    vb_channel_send(vb_peer_get(vb_comm_peer_id(comm, rank)), &message);
}

static void guard(struct vb_checked_call *call, struct vb_checked_operation *operation, int first,
                  int last)
{
    struct vb_buffer_argument range = operation->partition;
    range.address = vb_displace(range.address, first * range.count * range.type->extent);
    range.count *= last - first + 1;
    struct vb_buffer_use *use = vb_buffer_use_of(call->site, &range);
    if (!use)
        return;
    vb_buffer_use_begin(use);
    vb_buffer_use_guard(use);
    use->next = operation->ready_partitions;
    operation->ready_partitions = use;
}

void vb_partitions_guard(struct vb_checked_call *call, struct vb_checked_operation *operation)
{
    const struct vb_details *details = &call->details;
    if (!operation->uses || !operation->is_active || operation->site->function != VB_MPI_Psend_init)
        return;
    if (call->facts.function == VB_MPI_Pready)
        guard(call, operation, details->partition, details->partition);
    if (call->facts.function == VB_MPI_Pready_range)
        guard(call, operation, details->partition_low, details->partition_high);
    for (int at = 0; call->facts.function == VB_MPI_Pready_list && at < details->length; at++)
        guard(call, operation, details->array_of_partitions[at], details->array_of_partitions[at]);
}
