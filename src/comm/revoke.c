// The revoker tells every member. If it fails, perhaps half way, those whom it told take over.
// Each member also tells its two neighbours, whose connections to the revoker may be down.
#include "boot/boot.h"
#include "comm/packets.h"
#include "comm/repair.h"
#include "p2p/p2p.h"
#include "util/memory.h"

static void tell(struct vb_peer *peer, const struct vb_comm *comm)
{
    const char *cause = comm->revocation_cause;
    vb_packet_send(peer, VB_PACKET_REVOKE, &comm->context, sizeof comm->context, cause,
                   cause ? strlen(cause) : 0, true);
}

// The nearest live member in the direction, which is 1 or -1.
static void tell_neighbour(const struct vb_comm *comm, int direction)
{
    const struct vb_group *group = comm->group;
    for (int step = 1; step < group->size; step++) {
        int rank = (group->rank + direction * step + group->size) % group->size;
        struct vb_peer *peer = vb_peer_get(vb_group_peer_id(group, rank));
        if (peer->failure)
            continue;
        if (peer != comm->revoker)
            tell(peer, comm);
        return;
    }
}

static void tell_all(struct vb_comm *comm)
{
    comm->revoker = NULL;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            tell(vb_peer_get(vb_group_peer_id(comm->group, rank)), comm);
    for (int rank = 0; comm->is_inter && rank < comm->remote_size; rank++)
        tell(vb_peer_get(vb_comm_peer_id(comm, rank)), comm);
}

static void stop(struct vb_comm *comm)
{
    comm->revoked = true;
    for (int index = 0; comm->siblings && index < VB_ENDPOINTS; index++)
        if (comm->siblings[index])
            comm->siblings[index]->revoked = true;
    vb_comm_retain(comm); // The operations that end here may hold the last references.
    for (enum vb_channel channel = VB_CHANNEL_USER; channel < VB_CHANNEL_RECOVERY; channel++)
        vb_p2p_interrupt(comm, channel, vb_revoked_error(comm));
    if (comm->local)
        stop(comm->local);
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
    vb_comm_release(comm);
}

void vb_comm_revoke(struct vb_comm *comm)
{
    if (comm->revoked)
        return;
    char *cause = vb_format("%s", vb_failure()); // The caller may be about to report it.
    tell_all(comm);
    stop(comm);
    vb_failure_set("%s", cause);
    free(cause);
}

struct revocation {
    struct vb_exclusive_call call;
    struct vb_comm *comm;
    char *cause; // Or NULL.
};

static void carry_out(struct vb_exclusive_call *call)
{
    struct revocation *revocation = VB_CONTAINER(call, struct revocation, call);
    struct vb_comm *comm = revocation->comm;
    if (comm->revoked)
        free(revocation->cause);
    else
        comm->revocation_cause = revocation->cause;
    vb_comm_revoke(comm);
    vb_comm_release(comm);
    free(revocation);
}

void vb_comm_revoke_for(struct vb_comm *comm, int error)
{
    if (comm->revoked)
        return;
    struct revocation *revocation = VB_NEW(struct revocation);
    revocation->comm = vb_comm_retain(comm);
    if (error != MPIX_ERR_REVOKED)
        revocation->cause = vb_format("%s has given up: %.700s",
                                      vb_peer_text(vb_peer_get(vb_boot.rank)).text, vb_failure());
    vb_run_exclusively(&revocation->call, carry_out);
}

const char *vb_revocation_cause(const struct vb_comm *comm)
{
    return comm->revocation_cause ?: "another rank has given up. Its own error says why.";
}

static void receive_revoke(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                           size_t size)
{
    uint64_t context = *(const uint64_t *)bytes;
    struct vb_comm *comm = vb_comm_find(context);
    if (comm && !comm->revoked && size > sizeof context)
        comm->revocation_cause =
            vb_format("%.*s", (int)(size - sizeof context), (const char *)bytes + sizeof context);
    if (!comm) {
        vb_context_note_revoked(context, from);
    } else if (from->failure) {
        vb_comm_revoke(comm);
    } else if (!comm->revoked) {
        comm->revoker = from;
        tell_neighbour(comm, 1);
        tell_neighbour(comm, -1);
        stop(comm);
    }
}

static void take_over(struct vb_peer *failed)
{
    size_t position = 0;
    for (struct vb_comm *comm; (comm = vb_comm_next(&position));)
        if (comm->revoker == failed)
            tell_all(comm);
}

void vb_revoke_listen(void)
{
    static struct vb_failure_listener listener = {.peer_failed = take_over};
    vb_listen_for_failures(&listener);
    vb_packet_listen_exclusively(VB_PACKET_REVOKE, receive_revoke, sizeof(uint64_t));
}
