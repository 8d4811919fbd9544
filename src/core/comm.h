// Communicators as objects. Making one takes communication, which is src/comm's job.
#pragma once

#include "core/endpoint.h"
#include "core/errhandler.h"
#include "core/group.h"
#include "core/origin.h"
#include "transport/peer.h"

// A communicator owns four consecutive contexts, one for each channel of p2p/p2p.h. Communicators
// with no member in common, such as the parts of one split, may have the same.
#define VB_CONTEXT_USES 4

// The largest tag that a user may give.
#define VB_TAG_UB INT32_MAX

struct vb_comm;
typedef void vb_comm_cleanup(struct vb_comm *comm);

struct vb_comm {
    _Alignas(VB_CACHE_LINE) struct vb_object object;
    struct vb_errhandler *errhandler;
    uint64_t context;
    int rank, size;
    int remote_size;
    bool is_inter;
    bool is_low;      // Of an intercommunicator: true in exactly one of its two groups.
    bool is_programs; // It has the handle, and has not given it up.
    bool revoked;
    struct vb_endpoint *endpoint;
    struct vb_rank_table peers; // By remote rank, those used so far; none once it is revoked.
    struct vb_group *remote;    // What the ranks in sends refer to: `group`, unless `is_inter`.
    struct vb_group *group;
    struct vb_gauge posted, unexpected;

    struct vb_comm *local;        // Of an intercommunicator: an intracommunicator over `group`.
    struct vb_session *session;   // NULL in the world model.
    struct vb_list in_session;    // Among vb_session_comms(session).
    struct vb_topology *topology; // core/topology.h, or NULL.
    struct vb_info *hints;        // Or NULL.
    char *name;                   // Or NULL. That of a window or a file is here too.
    struct vb_origin origin;

    struct vb_group *failed; // See vb_comm_failed().
    int failures_seen;       // vb_peers.failures when `failed` was brought up to date.
    int acknowledged;        // How many of `failed`, from its start.
    char *revocation_cause;  // See vb_comm_revoke_for(); or NULL.
    uint32_t agreements;     // How many have been started on it.

    // Messages that are spread over endpoints use the communicator's sibling on each. That has the
    // fields up to `unexpected`, and `session`. Users never see it.
    struct vb_comm *main;      // Itself, unless it is a sibling.
    struct vb_comm **siblings; // By endpoint, those made so far; or NULL.
    int tag_endpoints;         // Over how many the user's tags are spread; 0 if they are not.
    bool is_unreferenced;      // Except by its siblings.
    struct vb_exclusive_call destruction;

    void *coll;  // src/coll's.
    void *bsend; // src/p2p's.
    vb_comm_cleanup *cleanups[5];
};

// They are communicators only between MPI_Init and MPI_Finalize, but always have a handler.
VB_EXTERN struct vb_comm vb_comm_world, vb_comm_self;

// Hears of errors that concern no object. That is MPI_COMM_SELF once the program has set a handler
// there, and until then MPI_COMM_WORLD, as before MPI 4.0.
VB_EXTERN struct vb_comm *vb_default_error_comm;

// The id of a window's rank, or -1 if it has no such rank. src/osc sets it with its first window.
VB_EXTERN int (*vb_window_peer_id)(const struct vb_object *window, int rank);

// NULL for MPI_COMM_NULL and for what is no communicator.
static inline struct vb_comm *vb_comm_of(MPI_Comm handle)
{
    struct vb_comm *comm = (struct vb_comm *)handle;
    if (handle == MPI_COMM_WORLD)
        comm = &vb_comm_world;
    else if (vb_unlikely(vb_handle_is_predefined(handle)))
        return handle == MPI_COMM_SELF && vb_comm_self.object.kind ? &vb_comm_self : NULL;
    return vb_likely(comm->object.kind == VB_KIND_COMM) ? comm : NULL;
}

// `rank` is in the remote group.
static inline int vb_comm_peer_id(const struct vb_comm *comm, int rank)
{
    return vb_group_peer_id(comm->remote, rank);
}

VB_COLD struct vb_peer *vb_comm_add_peer(struct vb_comm *comm, int rank);

static inline struct vb_peer *vb_comm_peer(struct vb_comm *comm, int rank)
{
    struct vb_peer *peer = vb_rank_table_get(&comm->peers, rank);
    return vb_likely(peer) ? peer : vb_comm_add_peer(comm, rank);
}

// With all locks. It lives as long as the communicator, and keeps that alive while it is retained.
struct vb_comm *vb_comm_on(struct vb_comm *comm, int index);

static inline struct vb_comm *vb_comm_for_tag(struct vb_comm *comm, int tag)
{
    return comm->tag_endpoints ? comm->siblings[vb_nth_endpoint(tag, comm->tag_endpoints)] : comm;
}

// `comm` may be NULL.
static inline bool vb_is_receive_tag(const struct vb_comm *comm, int tag)
{
    return vb_likely(tag >= 0) || (tag == MPI_ANY_TAG && !(comm && comm->tag_endpoints));
}

// What users know an error's owner as.
static inline struct vb_object *vb_users_object(struct vb_object *owner)
{
    return owner && owner->kind == VB_KIND_COMM ? &((struct vb_comm *)owner)->main->object : owner;
}

// References need the lock of the communicator's endpoint.
static inline struct vb_comm *vb_comm_retain(struct vb_comm *comm)
{
    vb_object_retain(&comm->object);
    return comm;
}

VB_COLD void vb_comm_destroy(struct vb_comm *comm);

// Never blocks or calls the user, so progress may drop the last reference.
static inline void vb_comm_release(struct vb_comm *comm)
{
    if (vb_unlikely(vb_object_release(&comm->object)))
        vb_comm_destroy(comm);
}

// Has `cleanup` run when the last reference goes (for the predefined two, in MPI_Finalize). It may
// run inside progress, so it must not wait. Asking twice is asking once.
void vb_comm_at_release(struct vb_comm *comm, vb_comm_cleanup *cleanup);

// Set by src/p2p: discards what was sent to a communicator that is being destroyed.
VB_EXTERN vb_comm_cleanup *vb_comm_discard_messages;

// The live communicator that owns `context`, whichever of its four that is, or NULL. Messages can
// arrive before their communicator is made here, and after it is gone.
struct vb_comm *vb_comm_find(uint64_t context);

// Visits the live communicators while none is made or released: start with *position = 0.
struct vb_comm *vb_comm_next(size_t *position);
uint64_t vb_comm_count(void);

// The members, of either group, known to have failed. A later answer starts with an earlier one.
// The reference stays the communicator's.
struct vb_group *vb_comm_failed(struct vb_comm *comm);

// Its name, or a description, for messages: use as `vb_comm_text(comm).text` in one expression.
struct vb_comm_text {
    char text[MPI_MAX_OBJECT_NAME + 32];
} vb_comm_text(const struct vb_comm *comm);

// A context that no other call of this gives, in any process. It names an endpoint, which the first
// takes from those least in use.
uint64_t vb_context_new(void);
uint64_t vb_context_new_on(int index);

// Whether the process that made it spreads communicators over endpoints.
bool vb_context_is_for_threads(uint64_t context);

// Word of a failure spreads slowly, so others may still use a communicator that is gone here. The
// contexts that went last are remembered, to tell what comes too late from what comes early.
void vb_context_retire(uint64_t context);
bool vb_context_is_retired(uint64_t context);

// For word of a revocation that finds no communicator: vb_comm_open() applies it.
void vb_context_note_revoked(uint64_t context);

// Takes its own references. `remote` is NULL for an intracommunicator. It cannot carry messages
// until vb_comm_open().
struct vb_comm *vb_comm_new(struct vb_group *group, struct vb_group *remote,
                            struct vb_errhandler *errhandler);
void vb_comm_open(struct vb_comm *comm, uint64_t context);

void vb_comm_open_predefined(void);
void vb_comm_close_predefined(void);
