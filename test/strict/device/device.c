// Contexts, and the calls that they offer. The runner builds the library from this file.
//
// build: library profile.c provider.c adapter.c rules.c chance.c trace.c events.c address.c
// build: interfaces.c fabric.c domain.c memory.c buffers.c cq.c receive.c qp.c qp_state.c send.c
// build: requester.c responder.c rdma.c datagram.c quota.c cm_id.c cm_call.c
#include "strict.h"

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    violation("fork", "ibv_fork_init is called though ibv_is_fork_initialized says it is unneeded");
}

// The header's inline functions answer EOPNOTSUPP for what is left out.
static void offer_extensions(struct verbs_context *context)
{
    context->sz = sizeof *context;
    context->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    if (profile.provider->has_qp_ex)
        context->create_qp_ex = qp_create_extended;
    if (profile.provider->has_td) {
        context->alloc_td = td_alloc;
        context->dealloc_td = td_dealloc;
        context->alloc_parent_domain = parent_domain_alloc;
    }
}

struct ibv_context *context_open(int device)
{
    fabric_join();
    struct context *context = allocate(sizeof *context);
    event_queue_open(&context->events);
    context->device = device;
    context->verbs.context = (struct ibv_context){.device = &adapters[device].verbs,
                                                  .ops = {.poll_cq = cq_poll,
                                                          .req_notify_cq = cq_arm,
                                                          .post_send = send_post,
                                                          .post_recv = receive_post,
                                                          .post_srq_recv = receive_post_shared},
                                                  .cmd_fd = -1,
                                                  .async_fd = context->events.fd,
                                                  .num_comp_vectors = profile.vectors};
    offer_extensions(&context->verbs);
    return &context->verbs.context;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    ENTER();
    return injected(__func__) ? null_with(EACCES) : context_open(ibv_get_device_index(device));
}

int ibv_close_device(struct ibv_context *context)
{
    ENTER();
    int children = context_of(context)->children;
    REQUIRE(children == 0, "leak", "%s is closed with %d domains, queues or channels left",
            context->device->name, children);
    fabric_flush();
    event_queue_close(&context_of(context)->events);
    free(context_of(context));
    return injected(__func__) ? minus_one_with(EIO) : 0;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    (void)qp, (void)op, (void)flags;
    return 0;
}
