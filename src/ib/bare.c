// perftest's two measurements, with its sizes and depths.
#include "ib/bare.h"
#include "boot/common.h"
#include "ib/port.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <sched.h>
#include <string.h>

#define DEPTH 128 // Requests under way, over all paths.
#define RECEIVES 4
// About a second. With less, repeated packets would choke a slow link.
#define TIMEOUT_CODE 18
#define NOT_READY_PAUSE 12
#define POLLS_BETWEEN_YIELDS 4096

_Static_assert(VB_IB_BARE_PATHS_MAX == VB_IB_PATHS_MAX, "an address has room for all paths");

enum { SENT, RECEIVED }; // As wr_id.

struct vb_ib_bare {
    const struct vb_ib_port *port;
    struct vb_ib_bare_memory *memory;
    int64_t patience;
    struct ibv_pd *domain;
    struct ibv_mr *registration;
    struct ibv_cq *cq;
    struct ibv_qp *paths[VB_IB_BARE_PATHS_MAX]; // Pings take the first.
    int path_count;
    struct vb_ib_bare_address own, peer;
    struct vb_ib_address address; // The peer's.
    enum ibv_mtu mtu;

    int under_way;
    int receives; // Posted.
    int arrivals; // Received, and not yet acted on.
    bool pings_have_ended;
};

static bool worked(const struct vb_ib_bare *bare, const char *what, int error)
{
    return !error ||
           vb_fail(false, "cannot %s on %s: %s.", what, bare->port->name, strerror(abs(error)));
}

static bool was_made(const struct vb_ib_bare *bare, const char *what, const void *object)
{
    return object || worked(bare, what, errno ? errno : EINVAL);
}

static bool post_receives(struct vb_ib_bare *bare)
{
    struct ibv_sge data = {(uintptr_t)&bare->memory->pong, sizeof bare->memory->pong,
                           bare->registration->lkey};
    struct ibv_recv_wr request = {.wr_id = RECEIVED, .sg_list = &data, .num_sge = 1}, *bad;
    int error = 0;
    for (; !error && bare->receives < RECEIVES; bare->receives++)
        error = ibv_post_recv(bare->paths[0], &request, &bad);
    return worked(bare, "post a receive", error);
}

static bool open_path(struct vb_ib_bare *bare, int path)
{
    struct ibv_qp_init_attr attributes = {.qp_type = IBV_QPT_RC,
                                          .send_cq = bare->cq,
                                          .recv_cq = bare->cq,
                                          .cap = {.max_send_wr = DEPTH,
                                                  .max_recv_wr = RECEIVES,
                                                  .max_send_sge = 1,
                                                  .max_recv_sge = 1,
                                                  .max_inline_data = sizeof bare->memory->ping}};
    struct ibv_qp *qp = bare->paths[path] = VB_IB_MAKE(ibv_create_qp(bare->domain, &attributes));
    if (!was_made(bare, "create a queue pair", qp))
        return false;
    bare->own.qp_numbers[path] = qp->qp_num;
    struct ibv_qp_attr init = {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    return worked(bare, "initialise a queue pair", vb_ib_port_init_qp(bare->port, qp, init));
}

static bool open_all(struct vb_ib_bare *bare)
{
    bare->domain = VB_IB_MAKE(ibv_alloc_pd(bare->port->context));
    if (!was_made(bare, "allocate a protection domain", bare->domain))
        return false;
    // Relaxed, as in perftest: some processors reach the port's rate in no other way.
    bare->registration = VB_IB_MAKE(
        ibv_reg_mr(bare->domain, bare->memory, sizeof *bare->memory,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING));
    if (!was_made(bare, "register memory", bare->registration))
        return false;
    bare->cq = VB_IB_MAKE(ibv_create_cq(bare->port->context, DEPTH + RECEIVES, NULL, NULL, 0));
    bool is_open = was_made(bare, "create a completion queue", bare->cq);
    for (int path = 0; is_open && path < bare->path_count; path++)
        is_open = open_path(bare, path);
    return is_open && post_receives(bare);
}

struct vb_ib_bare *vb_ib_bare_open(int rail, const struct vb_ib_port_facts *port,
                                   struct vb_ib_bare_memory *memory, int64_t patience,
                                   struct vb_ib_bare_address *address)
{
    struct vb_ib_bare *bare = VB_NEW(struct vb_ib_bare);
    bare->port = vb_ib_bare_port(rail);
    bare->memory = memory;
    bare->patience = patience;
    memcpy(&bare->address, port->address, sizeof bare->address);
    bare->mtu = bare->port->mtu;
    while (128 << bare->mtu > port->mtu)
        bare->mtu--;
    bare->path_count = (int)vb_max(bare->port->address.path_count, bare->address.path_count);
    if (!open_all(bare)) {
        vb_ib_bare_close(bare);
        return NULL;
    }
    bare->own.sink = (uintptr_t)memory->sink;
    bare->own.key = bare->registration->rkey;
    bare->own.first_sequence = vb_random_word() & VB_IB_SEQUENCE_MASK;
    *address = bare->own;
    return bare;
}

void vb_ib_bare_close(struct vb_ib_bare *bare)
{
    if (!bare)
        return;
    for (int path = 0; path < VB_IB_BARE_PATHS_MAX; path++)
        if (bare->paths[path])
            ibv_destroy_qp(bare->paths[path]);
    if (bare->cq)
        ibv_destroy_cq(bare->cq);
    if (bare->registration)
        ibv_dereg_mr(bare->registration);
    if (bare->domain)
        ibv_dealloc_pd(bare->domain);
    free(bare);
}

static int connect_path(struct vb_ib_bare *bare, int path)
{
    struct ibv_qp_attr attributes = {.ah_attr = vb_ib_port_route(bare->port, &bare->address),
                                     .path_mtu = bare->mtu,
                                     .dest_qp_num = bare->peer.qp_numbers[path],
                                     .rq_psn = bare->peer.first_sequence,
                                     .sq_psn = bare->own.first_sequence,
                                     .max_rd_atomic = 1,
                                     .max_dest_rd_atomic = 1,
                                     .min_rnr_timer = NOT_READY_PAUSE,
                                     .timeout = TIMEOUT_CODE};
    return vb_ib_port_connect_qp(bare->port, bare->paths[path], attributes);
}

bool vb_ib_bare_connect(struct vb_ib_bare *bare, const struct vb_ib_bare_address *address)
{
    bare->peer = *address;
    bool is_connected = vb_ib_port_can_reach(bare->port, &bare->address);
    for (int path = 0; is_connected && path < bare->path_count; path++)
        is_connected = worked(bare, "connect a queue pair", connect_path(bare, path));
    return is_connected;
}

// Waits for at least one completion.
static bool reap(struct vb_ib_bare *bare)
{
    struct ibv_wc completions[16];
    int count;
    int64_t deadline = 0;
    for (int polls = 1; !(count = ibv_poll_cq(bare->cq, VB_LENGTH(completions), completions));
         polls++) {
        if (polls % POLLS_BETWEEN_YIELDS)
            continue;
        polls = 0;
        sched_yield();
        if (!deadline)
            deadline = vb_now() + bare->patience;
        if (vb_now() > deadline)
            return vb_fail(false, "%s gets no answer in %g s.", bare->port->name,
                           (double)bare->patience / VB_SECOND);
    }
    for (const struct ibv_wc *each = completions; each < completions + vb_max(count, 0); each++) {
        if (each->status != IBV_WC_SUCCESS)
            return vb_fail(false, "%s reported \"%s\" (vendor code 0x%x).", bare->port->name,
                           ibv_wc_status_str(each->status), each->vendor_err);
        bare->under_way -= each->wr_id == SENT;
        bare->arrivals += each->wr_id == RECEIVED;
        bare->pings_have_ended |= each->wr_id == RECEIVED && each->byte_len == 0;
    }
    return worked(bare, "poll for completions", count < 0 ? EIO : 0);
}

static bool wait_for_at_most(struct vb_ib_bare *bare, int under_way)
{
    while (bare->under_way > under_way)
        if (!reap(bare))
            return false;
    return true;
}

static bool post(struct vb_ib_bare *bare, int path, enum ibv_wr_opcode opcode, const void *bytes,
                 uint32_t size)
{
    struct ibv_sge data = {(uintptr_t)bytes, size, bare->registration->lkey};
    struct ibv_send_wr *bad, request = {.wr_id = SENT,
                                        .opcode = opcode,
                                        .sg_list = &data,
                                        .num_sge = size > 0,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.rdma = {bare->peer.sink, bare->peer.key}};
    if (opcode == IBV_WR_SEND)
        request.send_flags |= IBV_SEND_INLINE;
    if (!wait_for_at_most(bare, DEPTH - 1))
        return false;
    bare->under_way++;
    return worked(bare, "post a request", ibv_post_send(bare->paths[path], &request, &bad));
}

bool vb_ib_bare_write(struct vb_ib_bare *bare, int64_t bytes)
{
    for (int path = 0; bytes > 0; bytes -= VB_IB_BARE_WRITE_SIZE) {
        uint32_t size = vb_min(bytes, VB_IB_BARE_WRITE_SIZE);
        if (!post(bare, path, IBV_WR_RDMA_WRITE, bare->memory->source, size))
            return false;
        path = (path + 1) % bare->path_count;
    }
    return wait_for_at_most(bare, 0);
}

// Receives are replaced while it is on its way.
static bool send_ping(struct vb_ib_bare *bare, uint32_t size)
{
    return post(bare, 0, IBV_WR_SEND, &bare->memory->ping, size) && post_receives(bare);
}

static bool await_ping(struct vb_ib_bare *bare)
{
    while (!bare->arrivals)
        if (!reap(bare))
            return false;
    bare->arrivals--;
    bare->receives--;
    return true;
}

bool vb_ib_bare_ping(struct vb_ib_bare *bare)
{
    return send_ping(bare, sizeof bare->memory->ping) && await_ping(bare);
}

bool vb_ib_bare_end_pings(struct vb_ib_bare *bare)
{
    return send_ping(bare, 0) && wait_for_at_most(bare, 0);
}

bool vb_ib_bare_echo(struct vb_ib_bare *bare)
{
    while (await_ping(bare)) {
        if (bare->pings_have_ended)
            return wait_for_at_most(bare, 0);
        if (!send_ping(bare, sizeof bare->memory->ping))
            break;
    }
    return false;
}
