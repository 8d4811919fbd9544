// Collectives, for the MPI entry points and for the layers above. A call is described first, and
// then run in one of four ways:
//
//     int error = vb_coll_run(comm, &vb_bcast_call(&word, 8, vb_type_byte, root));
//     vb_coll_start_then(comm, vb_barrier_call(), barrier_passed, file);
//
// Arguments mean what they do in MPI, with MPI_IN_PLACE, MPI_ROOT and MPI_PROC_NULL. Arrays of
// counts, displacements and types are read only while the call starts. Results are error classes.
#pragma once

#include "util/compiler.h"

struct vb_comm;
struct vb_op;
struct vb_request;
struct vb_type;

enum vb_coll_kind {
    VB_BARRIER,
    VB_BCAST,
    VB_GATHER,
    VB_GATHERV,
    VB_SCATTER,
    VB_SCATTERV,
    VB_ALLGATHER,
    VB_ALLGATHERV,
    VB_ALLTOALL,
    VB_ALLTOALLV, // And MPI_Alltoallw.
    VB_REDUCE,
    VB_ALLREDUCE,
    VB_REDUCE_SCATTER, // And MPI_Reduce_scatter_block.
    VB_SCAN,
    VB_EXSCAN,
    VB_NEIGHBOR_ALLGATHER, // With its v form.
    VB_NEIGHBOR_ALLTOALL,  // With its v and w forms.
    VB_COLL_KINDS
};

// One side of a collective: a block for each rank, or just one.
struct vb_blocks {
    void *buffer;
    int64_t count; // Of every block, without `counts`.
    struct vb_type *type;
    const int64_t *counts;
    const int64_t *displacements; // In extents; in bytes with `types`.
    struct vb_type *const *types;
};

struct vb_coll_call {
    enum vb_coll_kind kind;
    int root;
    struct vb_blocks send, receive; // MPI_Bcast uses only `receive`.
    struct vb_op *op;
};

// Before the transports open. Calling it twice is calling it once.
void vb_coll_listen(void);

int vb_coll_run(struct vb_comm *comm, struct vb_coll_call *call);
int vb_coll_start(struct vb_comm *comm, struct vb_coll_call call, struct vb_request **request);
int vb_coll_persist(struct vb_comm *comm, struct vb_coll_call call, struct vb_request **request);

// Calls `then` exactly once, under the lock: from progress, perhaps on the progress thread, and
// never from within this call. It must not wait. With an error, vb_failure() holds the cause.
//
// All ranks start a communicator's collectives in the same order, so a continuation may start
// another only on a communicator that nothing else uses.
typedef void vb_coll_continuation(void *argument, int error);
void vb_coll_start_then(struct vb_comm *comm, struct vb_coll_call call, vb_coll_continuation *then,
                        void *argument);

// Starts the steps of vb_plan_comparison() (coll/check.h), apart from the call itself. So the
// request is also a barrier that the call need not wait for. `result` must last as long.
struct vb_disagreement;
struct vb_request *vb_coll_compare(struct vb_comm *comm, const struct vb_coll_call *call,
                                   int function, struct vb_disagreement *result);

// The usual blocking calls.
int vb_barrier(struct vb_comm *comm);
int vb_bcast(void *buffer, int64_t count, struct vb_type *type, int root, struct vb_comm *comm);
int vb_allreduce(const void *send, void *receive, int64_t count, struct vb_type *type,
                 struct vb_op *op, struct vb_comm *comm);
int vb_allgather_bytes(const void *send, void *receive, int64_t bytes_each, struct vb_comm *comm);

// Macros, so that a call is built in place. From inline functions gcc 12 copies
// it through temporaries, and each copy stalls on the stores before it.
#define vb_blocks(buffer_, count_, type_)                                                          \
    ((struct vb_blocks){.buffer = (void *)(buffer_), .count = (count_), .type = (type_)})

static inline struct vb_blocks vb_varied_blocks(const void *buffer, const int64_t *counts,
                                                const int64_t *displacements, struct vb_type *type)
{
    return (struct vb_blocks){
        .buffer = (void *)buffer, .type = type, .counts = counts, .displacements = displacements};
}

static inline struct vb_blocks vb_typed_blocks(const void *buffer, const int64_t *counts,
                                               const int64_t *displacements,
                                               struct vb_type *const *types)
{
    return (struct vb_blocks){
        .buffer = (void *)buffer, .counts = counts, .displacements = displacements, .types = types};
}

#define vb_barrier_call() ((struct vb_coll_call){.kind = VB_BARRIER})

#define vb_bcast_call(buffer, count, type, root_)                                                  \
    ((struct vb_coll_call){                                                                        \
        .kind = VB_BCAST, .root = (root_), .receive = vb_blocks(buffer, count, type)})

// For the kinds that only move data. Those without a root ignore it.
#define vb_move_call(kind_, send_, receive_, root_)                                                \
    ((struct vb_coll_call){                                                                        \
        .kind = (kind_), .root = (root_), .send = (send_), .receive = (receive_)})

// VB_REDUCE to VB_EXSCAN. `count` and `type` are evaluated twice.
#define vb_reduction_call(kind_, send_, receive_, count, type, op_, root_)                         \
    ((struct vb_coll_call){.kind = (kind_),                                                        \
                           .root = (root_),                                                        \
                           .send = vb_blocks(send_, count, type),                                  \
                           .receive = vb_blocks(receive_, count, type),                            \
                           .op = (op_)})

#define vb_reduce_scatter_call(send_, receive_, counts, type, op_)                                 \
    ((struct vb_coll_call){.kind = VB_REDUCE_SCATTER,                                              \
                           .send = vb_blocks(send_, 0, type),                                      \
                           .receive = vb_varied_blocks(receive_, counts, NULL, type),              \
                           .op = (op_)})
