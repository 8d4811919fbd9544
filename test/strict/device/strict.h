// The strict device: a preloaded library that answers libibverbs and librdmacm calls with a model
// of an HCA. It does the least that the specification promises, and aborts a program that asks for
// more. Each process is a host with ports of its own; docs/internals/strict-device.md lists the
// rules.
//
// One lock covers everything. Each object starts with the structure that its user sees.
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

#include "fifo.h"
#include "packet.h"

#define MICROSECOND ((int64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MAX_DEVICES 4
#define GRH_SIZE 40

// provider.c

#define ATOMIC_OPERATIONS (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)
#define RDMA_OPERATIONS                                                                            \
    (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ)

struct grant {
    bool is_given; // Or else errno is as the provider leaves it.
    uint32_t inline_bytes;
    size_t ring_bytes;
};

struct provider {
    struct grant (*grant)(const struct ibv_qp_init_attr_ex *init);
    size_t (*cq_bytes)(int entries);
    size_t (*srq_bytes)(const struct ibv_srq_attr *attr);
    bool has_qp_ex, has_td, inlines_one_sge;
};

extern const struct provider mlx5_provider, meagre_provider, bnxt_re_provider, irdma_provider;

static inline uint64_t send_operations(const struct ibv_qp_init_attr_ex *init)
{
    return init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? init->send_ops_flags : UINT64_MAX;
}

// profile.c

#define NO_DEVICE (-1)
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct profile {
    const char *name;
    const struct provider *provider;
    bool is_infiniband, has_subnets, has_atomics, withholds_last_wqe;
    int vectors, max_sge, max_read_sge, max_rd_atomic, max_wr, max_srq_wr, max_cqe, max_qp, max_mr;
    uint32_t vendor, max_message;
    enum ibv_mtu mtu;
    size_t max_pinned;
};

enum delays { DELAYS_SOMETIMES, DELAYS_NEVER, DELAYS_ALWAYS };

extern struct profile profile;
extern enum delays delays;
extern int datagram_faults; // One datagram in so many is lost, and one doubled. 0 for none.
extern bool forbids_rnr;

void profile_load(void);
long own_rank(void);
// A variable is a list of [DEVICE:]VALUE[@RANK], of which the last that applies counts.
const char *variable_text(const char *variable, int device, const char *fallback);
size_t variable_number(const char *variable, size_t fallback, size_t most);
// The first word is the default.
int variable_choice(const char *variable, int device, const char *const *words);
bool variable_lists(const char *variable, int device);

// adapter.c

struct adapter {
    struct ibv_device verbs; // It has no name if this process lacks it.
    uint8_t speed, width;
    bool is_down;
};

// A "device" indexes this. Where there are subnets it is the subnet, not the number in the name.
extern struct adapter adapters[MAX_DEVICES];

void adapters_describe(void);

// trace.c

struct totals {
    uint64_t largest_inline[IBV_WR_ATOMIC_FETCH_AND_ADD + 1], rnr_naks, srq_posted, pinned;
    uint64_t datagrams, overruns;
};

extern struct totals totals;

__attribute__((format(printf, 3, 4))) void trace(const char *event, struct ibv_context *context,
                                                 const char *format, ...);
struct qp;
void trace_state(const struct qp *qp);
void trace_ah(struct ibv_context *context, const struct ibv_ah_attr *attr);

static inline void raise_to(uint64_t *peak, uint64_t value)
{
    *peak = value > *peak ? value : *peak;
}

// rules.c

// Holds the lock until the end of the block.
#define ENTER() __attribute__((cleanup(leave), unused)) int entered = enter()
int enter(void);
void leave(const int *entered);
extern bool is_forked_child;

// Whether a thread is in a call on objects that were promised one thread at a time.
struct solitude {
    bool is_taken;
};

// As ENTER, for a call on an object that has this promise; NULL if it has none.
#define ENTER_ALONE(promise)                                                                       \
    __attribute__((cleanup(leave_alone), unused)) struct solitude *taken = enter_alone(promise)
struct solitude *enter_alone(struct solitude *solitude);
void leave_alone(struct solitude *const *solitude);

#define REQUIRE(condition, rule, ...) ((condition) ? (void)0 : violation(rule, __VA_ARGS__))
__attribute__((format(printf, 2, 3), noreturn)) void violation(const char *rule, const char *format,
                                                               ...);
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
void *allocate(size_t size);

static inline void *null_with(int error)
{
    errno = error;
    return NULL;
}

static inline int minus_one_with(int error)
{
    errno = error;
    return -1;
}

// chance.c

int64_t now(void);
uint64_t random_below(uint64_t limit);
// Whether to misbehave this time.
bool by_chance(int one_in);
// 0, or the time until which to hold something back.
int64_t maybe_later(int one_in);
// Counts a pass through a point, and says whether STRICT_FAIL wants it to fail.
bool injected(const char *point);

// events.c

// A queue that makes a descriptor readable while it is not empty.
struct event_queue {
    int fd;
    struct fifo pending;
};

struct queued_event {
    struct link link;
    const void *subject;
};

struct context {
    struct verbs_context verbs;
    int device;
    int children;
    struct event_queue events;
};

void event_queue_open(struct event_queue *queue);
void event_queue_close(struct event_queue *queue);
void event_queue_put(struct event_queue *queue, struct queued_event *queued, const void *subject);
// With the lock held, which it drops to wait. NULL with errno if the descriptor does not block.
void *event_queue_take(struct event_queue *queue);
void event_queue_purge(struct event_queue *queue, const void *subject);
void raise_event(struct ibv_context *context, enum ibv_event_type type, void *subject);
void inject_events(struct qp *qp);

// device.c

struct ibv_context *context_open(int device);

static inline struct context *context_of(struct ibv_context *context)
{
    return (struct context *)verbs_get_ctx(context);
}

// address.c

struct ah {
    struct ibv_ah verbs;
    struct route route;
    int users;
};

uint16_t lid_of(struct port port);
union ibv_gid gid_of(struct port port, bool is_ipv4);
int subnet_bits(void);
bool port_of_gid(const union ibv_gid *gid, struct port *port);
int gid_table_length(void);
int best_gid_index(void);
int pkey_table_length(void);
uint16_t pkey_at(unsigned index);
bool is_routed(struct route route);
struct route route_for(struct ibv_context *context, const struct ibv_ah_attr *attr);

// fabric.c

extern int own_node;

void fabric_join(void);
void fabric_send(int node, struct packet *packet);
bool fabric_has_lost(int node);
void fabric_progress(void);
void fabric_flush(void);
// Has all queue pairs advanced at that time, or before.
void fabric_wake_at(int64_t time);
// Opens a file that all processes share, to lock.
int fabric_open_file(const char *name, int device, long number);
void fabric_lock_atomics(int device, bool locked);

// domain.c

struct pd {
    struct ibv_pd verbs;
    struct pd *protection; // Itself, unless it is a parent domain.
    struct td *td;
    int children;
};

struct ibv_td *td_alloc(struct ibv_context *context, struct ibv_td_init_attr *init);
int td_dealloc(struct ibv_td *td);
struct ibv_pd *parent_domain_alloc(struct ibv_context *context,
                                   struct ibv_parent_domain_init_attr *init);
struct solitude *solitude_of(struct ibv_pd *pd);

static inline struct pd *pd_of(struct ibv_pd *pd)
{
    return (struct pd *)pd;
}

// memory.c

struct mr {
    struct ibv_mr verbs;
    unsigned access;
    int users;
    bool is_marked;
    uintptr_t replaced_start, replaced_end;
};

bool pin(size_t bytes);
void unpin(size_t bytes);
// NULL unless the key allows this access to the whole range. Local reading is access 0.
struct mr *mr_find(struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
                   unsigned access);
bool mr_is_stale(const struct mr *mr, uint64_t address, uint64_t length);
void mr_require_fresh(const struct mr *mr, uint64_t address, uint64_t length);

// buffers.c

struct piece {
    struct ibv_sge sge;
    struct mr *mr;
};

// A work request's scatter-gather list, which holds on to its regions.
struct buffers {
    int count;
    uint64_t length;
    struct piece *pieces;
};

void copy_last_to_first(void *to, const void *from, size_t size);
// With no protection domain, the list is inline data, whose keys mean nothing.
void buffers_claim(struct buffers *buffers, struct ibv_pd *pd, const struct ibv_sge *list,
                   int count, unsigned access);
void buffers_release(struct buffers *buffers);
void buffers_gather(const struct buffers *buffers, void *to);
void buffers_scatter(const struct buffers *buffers, const void *from, uint64_t size);
void buffers_poison(const struct buffers *buffers, uint64_t most);
uint64_t buffers_checksum(const struct buffers *buffers);

// cq.c

struct cq {
    struct ibv_cq verbs;
    struct fifo completions;
    int committed; // Completions that are here or may yet come.
    int users, unacknowledged;
    enum { UNARMED, ARMED, ARMED_FOR_SOLICITED } arming;
    bool is_broken;
};

struct completion {
    struct link link;
    struct ibv_wc wc;
    struct qp *qp;
    uint64_t sequence;       // Of a send.
    struct receive *receive; // Or else.
};

void cq_commit(struct ibv_cq *cq, int completions);
void cq_add(struct ibv_cq *cq, const struct completion *completion, bool is_solicited);
void cq_purge(struct ibv_cq *cq, const struct qp *qp);
int cq_poll(struct ibv_cq *cq, int most, struct ibv_wc *wc);
int cq_arm(struct ibv_cq *cq, int solicited_only);

// receive.c

struct receive_queue {
    struct fifo posted;
    uint32_t max_wr, max_sge;
    uint32_t used; // An entry is used until its completion is polled.
    struct ibv_cq *cq;
};

struct srq {
    struct ibv_srq verbs;
    struct receive_queue queue;
    uint32_t limit;
    size_t ring_bytes;
    int users, unacknowledged;
    bool is_broken;
};

struct receive {
    struct link link;
    uint64_t id;
    struct buffers buffers;
    struct receive_queue *queue;
    struct packet *message;
};

int receive_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int receive_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void srq_attach(struct ibv_srq *srq, struct ibv_cq *cq);
void srq_detach(struct ibv_srq *srq);
struct receive *receive_take(struct qp *qp);
// Takes the message, if there is one. Its bytes stay hidden until the completion is polled.
void receive_complete(struct qp *qp, struct receive *receive, struct packet *message,
                      struct ibv_wc wc);
void receive_retire(struct receive *receive, bool deliver);
void receives_flush(struct qp *qp);

// quota.c

// One of the device's max_qp queue pairs, or -1.
int quota_take(int device);
void quota_return(int device, int slot);

// qp.c

struct qp {
    struct ibv_qp verbs;
    struct ibv_qp_attr attr;
    struct route route;
    uint64_t operations;
    size_t ring_bytes;
    int quota_slot;
    bool signals_all;
    int unacknowledged;
    enum ibv_qp_state state; // verbs.state is only what its user last saw.
    struct receive_queue receives;

    // As a requester. A work request passes through the three queues in turn.
    struct fifo queued, in_flight, finished;
    uint64_t posted, last_signalled;
    int reads_in_flight;
    int64_t paused_until, gives_up_at;

    // As a responder.
    struct fifo arrived, held_writes, slow_reads;
    int64_t stalled_since;
    bool has_lost_sequence; // A request was refused, so none after it counts.
};

struct ibv_qp *qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
struct qp *qp_find(uint32_t number);
void qp_each(void (*visit)(struct qp *qp));
void qp_advance(struct qp *qp);
void qp_fail(struct qp *qp);
void qp_reset(struct qp *qp);

// qp_state.c

// What a reliable queue pair needs to reach this state.
int rc_mask_for(enum ibv_qp_state state);

// send.c, requester.c

struct work {
    struct link link;
    struct ibv_send_wr wr;
    struct buffers buffers;
    struct ah *ah;
    struct packet *request; // Made early for inline data.
    struct packet *reply;
    uint64_t sequence, checksum;
    bool is_signalled, has_checksum, loses_result;
};

static inline bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static inline bool returns_data(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

int send_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
struct packet *request_for(const struct qp *qp, const struct work *work);
void requester_advance(struct qp *qp);
void requester_take_reply(struct packet *reply);
void requester_retire(struct qp *qp, uint64_t sequence);
void requester_flush(struct qp *qp);
void requester_discard(struct qp *qp);

// responder.c, rdma.c

void responder_take_request(struct packet *request);
void responder_advance(struct qp *qp);
void responder_stop(struct qp *qp);
void reply_to(const struct packet *request, enum ibv_wc_status status, const void *data,
              size_t size);
void require_same_partition(const struct qp *qp, const struct header *header);
// These four take the request.
void refuse(struct packet *request, enum ibv_wc_status status);
void rdma_deny(struct qp *qp, struct packet *request);
void rdma_take_write(struct qp *qp, struct packet *request);
void rdma_take_read_or_atomic(struct qp *qp, struct packet *request);
bool rdma_is_allowed(struct qp *qp, const struct packet *request);
void rdma_land_writes(struct qp *qp);
void rdma_advance(struct qp *qp);

// datagram.c

void datagram_send(struct packet *packet);
void datagram_take(struct packet *packet);
void datagrams_advance(void);

// cm_call.c

void cm_take(struct packet *packet);
void cm_advance(void);

#pragma GCC visibility pop
