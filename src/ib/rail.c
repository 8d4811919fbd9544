#include "ib/rail.h"
#include "boot/boot.h"
#include "ib/connection.h"
#include "ib/packet.h"
#include "ib/pin.h"
#include "util/memory.h"
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Drivers add one entry, round up to a power of two, and pin some 64 bytes for each.
#define SEND_COMPLETIONS 8191
#define FEWEST_SEND_COMPLETIONS 255
#define COMPLETION_BYTES 64

struct vb_ib_state vb_ib;

static int64_t stated_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= INT64_MAX)
        return INT64_MAX;
    return (int64_t)limit.rlim_cur;
}

static bool is_exempt_from_limit(void)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &self, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

int64_t vb_ib_locked_memory_limit(void)
{
    int64_t limit = stated_limit();
    return limit == INT64_MAX || is_exempt_from_limit() ? INT64_MAX : limit;
}

bool vb_ib_refused(const struct vb_ib_rail *rail, const char *what, int error)
{
    int64_t limit = stated_limit(); // Within a user namespace the exemption is worth nothing.
    if ((error == ENOMEM || error == EPERM) && limit != INT64_MAX)
        return vb_fail(
            false, "cannot %s on %s (%s), probably because the locked-memory limit is %s. %s", what,
            rail->port.name, strerror(error), vb_size_text(limit).text, VB_IB_MEMLOCK_REMEDY);
    return vb_fail(false, "cannot %s on %s: %s. %s", what, rail->port.name,
                   error ? strerror(error) : "no reason given",
                   error == EMFILE ? "Raise the limit \"ulimit -n\"."
                                   : "Run verbatim-info, and look for the driver's messages in "
                                     "\"dmesg\".");
}

void vb_ib_rail_fail(const struct vb_ib_rail *rail, const char *what, int error)
{
    vb_ib_refused(rail, what, error);
    vb_ib_connections_fail();
}

static void watch_descriptor(struct vb_watch *watch, int fd, void (*ready)(struct vb_watch *))
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    *watch = (struct vb_watch){fd, ready};
    vb_watch_add(watch);
}

static void take_wake_up(struct vb_watch *watch)
{
    struct vb_ib_cq *queue = VB_CONTAINER(watch, struct vb_ib_cq, watch);
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(queue->channel, &cq, &context) != 0)
        return;
    ibv_ack_cq_events(cq, 1);
    queue->armed = VB_WAKE_NEVER;
    queue->has_fired = true;
    if (queue->on_wake)
        queue->on_wake(queue);
    else
        vb_watch_note_work(); // If this is not the progress thread, that must still arm it again.
}

bool vb_ib_cq_open(struct vb_ib_cq *queue, struct vb_ib_rail *rail, int entries)
{
    queue->channel = VB_IB_MAKE(ibv_create_comp_channel(rail->port.context));
    if (!queue->channel)
        return vb_ib_refused(rail, "create a completion channel", errno);
    watch_descriptor(&queue->watch, queue->channel->fd, take_wake_up);
    // The ranks of a host spread their interrupts over the device's vectors.
    struct ibv_context *context = rail->port.context;
    int vector = (int)(vb_boot.local_rank % vb_max(context->num_comp_vectors, 1));
    queue->cq = VB_IB_MAKE(ibv_create_cq(context, entries, rail, queue->channel, vector));
    return queue->cq || vb_ib_refused(rail, "create a completion queue", errno);
}

void vb_ib_cq_close(struct vb_ib_cq *queue)
{
    if (queue->cq)
        ibv_destroy_cq(queue->cq);
    if (queue->channel) {
        vb_watch_remove(&queue->watch);
        ibv_destroy_comp_channel(queue->channel);
    }
    *queue = (struct vb_ib_cq){0};
}

void vb_ib_cq_arm(struct vb_ib_cq *queue, enum vb_wake wake)
{
    if (wake <= queue->armed)
        return;
    queue->armed = wake;
    int error = ibv_req_notify_cq(queue->cq, wake == VB_WAKE_URGENT);
    if (error)
        vb_ib_rail_fail(queue->cq->cq_context, "arm a completion queue", error);
}

static void handle_event(struct vb_ib_rail *rail, enum ibv_event_type type, struct ibv_qp *qp)
{
    const char *text = ibv_event_type_str(type);
    switch (type) {
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        vb_ib_receives_run_low(rail);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        if (qp->qp_context) // Otherwise it is for datagrams, and is restarted.
            vb_ib_qp_fail_by_event(qp->qp_context, text);
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        vb_failure_set("%s reported \"%s\". Look for the driver's messages in \"dmesg\"; the "
                       "adapter may need a reset.",
                       rail->port.name, text);
        vb_ib_connections_fail();
        break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
        rail->last_port_event = text; // Connections may outlive it. If one fails, this is the clue.
        break;
    default:
        break;
    }
}

void vb_ib_rail_take_events(struct vb_ib_rail *rail)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(rail->port.context, &event) == 0) {
        ibv_ack_async_event(&event);
        handle_event(rail, event.event_type, event.element.qp);
    }
    if (errno != EAGAIN && errno != EINTR) {
        vb_ib_rail_fail(rail, "read the device's events", errno);
        vb_watch_remove(&rail->events);
    }
}

static void take_events(struct vb_watch *watch)
{
    vb_ib_rail_take_events(VB_CONTAINER(watch, struct vb_ib_rail, events));
}

// The rails' queues together take a sixteenth of the locked-memory limit at most.
static int send_completions(int rail_count)
{
    int64_t affordable = vb_ib_locked_memory_limit() / 16 / COMPLETION_BYTES / rail_count;
    int entries = SEND_COMPLETIONS;
    while (entries >= affordable && entries > FEWEST_SEND_COMPLETIONS)
        entries /= 2;
    return entries;
}

// With one, mlx5 takes no lock to post, and has a doorbell page of our own. Most providers have
// none.
static void try_thread_domain(struct vb_ib_rail *rail)
{
    rail->thread_domain = ibv_alloc_td(rail->port.context, &(struct ibv_td_init_attr){0});
    struct ibv_parent_domain_init_attr both = {.pd = rail->domain, .td = rail->thread_domain};
    if (rail->thread_domain)
        rail->parent_domain = ibv_alloc_parent_domain(rail->port.context, &both);
}

static bool open_rail(struct vb_ib_rail *rail, int completions)
{
    const struct ibv_device_attr *device = &rail->port.device;
    watch_descriptor(&rail->events, rail->port.context->async_fd, take_events);
    rail->budget = (int)vb_min(completions, device->max_cqe);
    rail->spare = rail->budget / 2;
    rail->domain = VB_IB_MAKE(ibv_alloc_pd(rail->port.context));
    if (!rail->domain)
        return vb_ib_refused(rail, "allocate a protection domain", errno);
    try_thread_domain(rail);
    if (!vb_ib_cq_open(&rail->sends, rail, rail->budget))
        return false;
    rail->flush_registration =
        vb_ib_pin_new(rail, 2 * sizeof(uint64_t), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    if (rail->flush_registration)
        rail->flush_words = rail->flush_registration->addr;
    return rail->flush_registration;
}

bool vb_ib_rails_open(void)
{
    // Where the kernel copies pinned pages at a fork, this call would only hide them from a child.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    struct vb_ib_choice *choice = vb_ib_choice_make();
    vb_ib.stripe_count = choice->stripe_count;
    bool is_open = choice->chosen_count > 0;
    for (int index = 0; is_open && index < choice->chosen_count; index++) {
        struct vb_ib_rail *rail = &vb_ib.rails[vb_ib.rail_count++];
        rail->index = index;
        rail->port = *choice->chosen[index];
        choice->chosen[index]->context = NULL;
        is_open = open_rail(rail, send_completions(choice->chosen_count));
    }
    vb_ib_choice_free(choice);
    return is_open;
}

int vb_ib_list_addresses(struct vb_ib_address addresses[VB_RDMA_RAILS_MAX])
{
    for (int index = 0; index < vb_ib.rail_count; index++)
        addresses[index] = vb_ib.rails[index].port.address;
    return vb_ib.rail_count;
}

bool vb_ib_can_stripe(void)
{
    bool can = vb_ib.rail_count > 1 && vb_ib.stripe_count > 1;
    for (int index = 0; index < vb_ib.rail_count; index++)
        can |= vb_ib.rails[index].port.address.path_count > 1;
    return can;
}

void vb_ib_rails_close(void)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++) {
        vb_ib_pin_free(rail->flush_registration);
        vb_ib_cq_close(&rail->sends);
        if (rail->parent_domain)
            ibv_dealloc_pd(rail->parent_domain);
        if (rail->thread_domain)
            ibv_dealloc_td(rail->thread_domain);
        if (rail->domain)
            ibv_dealloc_pd(rail->domain);
        vb_watch_remove(&rail->events);
        ibv_close_device(rail->port.context);
    }
    free(vb_ib.failure);
    vb_ib = (struct vb_ib_state){0};
}
