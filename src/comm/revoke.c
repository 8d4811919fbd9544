// A revocation is an announcement (comm/consensus.h). It names the members, since one that has
// freed the communicator, or has yet to make it, must pass it on too.
#include "boot/boot.h"
#include "boot/directory.h"
#include "boot/trust.h"
#include "boot/wire.h"
#include "comm/consensus.h"
#include "comm/packets.h"
#include "comm/repair.h"
#include "p2p/p2p.h"
#include "util/memory.h"

// Those passed on last. Word of one may still be on its way to us after all have it.
#define REMEMBERED 4096

// Then come the jobs, the list of the revoker's ids for the members, and the cause, if any.
struct notice {
    int32_t job_count, cause_bytes;
    struct member_job {
        uint64_t number;
        int32_t size, first_id;
    } jobs[];
};

static uint64_t passed_on[REMEMBERED], passed_count;

static void pass_on(uint64_t context, struct vb_group *members, const void *notice, size_t size)
{
    passed_on[passed_count++ % REMEMBERED] = context;
    vb_announce(context, members, notice, size);
}

static bool was_passed_on(uint64_t context)
{
    for (int64_t at = 0; at < vb_min((int64_t)passed_count, REMEMBERED); at++)
        if (passed_on[at] == context)
            return true;
    return false;
}

// Or NULL.
static const struct member_job *job_with(const struct notice *notice, int id)
{
    for (const struct member_job *job = notice->jobs; job < notice->jobs + notice->job_count; job++)
        if (id >= job->first_id && id - job->first_id < job->size)
            return job;
    return NULL;
}

static void tell_all(struct vb_comm *comm)
{
    struct vb_group *members = vb_comm_members(comm);
    const char *cause = comm->revocation_cause ?: "";
    struct vb_bytes bytes = {0};
    vb_bytes_append(&bytes, &(struct notice){0, (int32_t)strlen(cause)}, sizeof(struct notice));
    for (int rank = 0; rank < members->size; rank++) {
        struct notice *notice = (struct notice *)vb_bytes_front(&bytes);
        int id = vb_group_peer_id(members, rank);
        if (job_with(notice, id))
            continue;
        struct vb_name name = vb_directory_name(id);
        notice->job_count++;
        vb_bytes_append(&bytes, &(struct member_job){name.job, name.job_size, id - name.rank},
                        sizeof(struct member_job));
    }
    struct vb_int_list *ids = vb_group_list(members);
    vb_bytes_append(&bytes, ids, ids->bytes);
    vb_bytes_append(&bytes, cause, strlen(cause));
    vb_bytes_append(&bytes, &(int32_t){0},
                    vb_round_up(strlen(cause), sizeof(int32_t)) - strlen(cause));
    pass_on(comm->context, members, vb_bytes_front(&bytes), vb_bytes_size(&bytes));
    vb_bytes_free(&bytes);
    vb_group_release(members);
    free(ids);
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

// NULL if the notice is no such thing.
static const struct vb_int_list *ids_in(const struct notice *notice, size_t size)
{
    if (size < sizeof *notice || notice->job_count < 0 || notice->cause_bytes < 0)
        return NULL;
    size_t others =
        sizeof *notice + notice->job_count * sizeof(struct member_job) + notice->cause_bytes;
    const struct vb_int_list *ids = (const void *)(notice->jobs + notice->job_count);
    return others < size && vb_int_list_fits(ids, size - others) ? ids : NULL;
}

// The empty group if some name is impossible.
static struct vb_group *members_in(const struct notice *notice, const struct vb_int_list *ids)
{
    struct vb_group_builder builder = {0};
    for (int rank = 0; rank < ids->count; rank++) {
        int theirs = vb_int_list_at(ids, rank);
        const struct member_job *job = job_with(notice, theirs);
        int id = job ? vb_trust_id((struct vb_name){job->number, theirs - job->first_id, job->size})
                     : -1;
        if (id < 0) {
            free(builder.ids);
            return &vb_group_empty;
        }
        vb_group_add(&builder, id);
    }
    return vb_group_finish(&builder, NULL);
}

static void hear_of_revocation(struct vb_peer *from, uint64_t context, const void *notice,
                               size_t size)
{
    struct vb_comm *comm = vb_comm_find(context);
    if ((comm && comm->revoked) || was_passed_on(context))
        return;
    const struct vb_int_list *ids = ids_in(notice, size);
    struct vb_group *members = !ids   ? &vb_group_empty
                               : comm ? vb_comm_members(comm)
                                      : members_in(notice, ids);
    if (members->rank == MPI_UNDEFINED) {
        vb_peer_reject(from, "a revocation that does not name its communicator's members");
    } else {
        int cause_bytes = ((const struct notice *)notice)->cause_bytes;
        if (comm && cause_bytes)
            comm->revocation_cause = vb_format("%.*s", cause_bytes, (const char *)ids + ids->bytes);
        pass_on(context, members, notice, size);
        if (comm)
            stop(comm);
        else
            vb_context_note_revoked(context);
    }
    vb_group_release(members);
}

void vb_revoke_listen(void)
{
    vb_listen_for_announcements(hear_of_revocation);
}
