#include "ib/rail.h"
#include "boot/boot.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Drivers add one entry, round up to a power of two, and pin some 64 bytes for each.
#define SEND_COMPLETIONS 8191
#define FEWEST_SEND_COMPLETIONS 255
#define COMPLETION_BYTES 64

int64_t vb_ib_timeout = 60 * VB_SECOND;
VB_SETTING(vb_ib_timeout, "IB_TIMEOUT", VB_DURATION, .min = VB_SECOND, .max = 86400 * VB_SECOND,
           .help = "The time within which a peer that cannot be reached is reported as failed.");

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

void vb_ib_name_way_round(void)
{
    if (!strstr(vb_failure(), "VERBATIM_TRANSPORT"))
        vb_failure_set("%s To run without verbs, which is slower, set VERBATIM_TRANSPORT=tcp, or "
                       "shm,tcp to keep shared memory within a host.",
                       vb_failure());
}

void vb_ib_rail_fail(const struct vb_ib_rail *rail, const char *what, int error)
{
    vb_ib_refused(rail, what, error);
    vb_ib_name_way_round();
    if (vb_ib.failure) // A queue that keeps failing must not count as activity for ever.
        return;
    vb_ib.failure = vb_format("%s", vb_failure());
    vb_ib_note_activity();
}

const char *vb_ib_silence_advice(const struct vb_ib_rail *rail)
{
    if (vb_ib_port_is_down(&rail->port))
        return "This port's link is down. Check its cable, its switch port and \"rdma link\".";
    static char text[320];
    int length = snprintf(text, sizeof text, "%s",
                          "The peer has probably died, or its host or a link on the way is down. "
                          "Check that host, then run \"verbatim-info --check\" under mpirun. On a "
                          "congested network, raise VERBATIM_IB_TIMEOUT.");
    if (rail->last_port_event)
        snprintf(text + length, sizeof text - length, " Earlier this port reported \"%s\".",
                 rail->last_port_event);
    return text;
}

static void take_wake_up(struct vb_watch *watch)
{
    struct vb_ib_cq *cq = VB_CONTAINER(watch, struct vb_ib_cq, watch);
    struct ibv_cq *fired;
    void *context;
    if (ibv_get_cq_event(cq->channel, &fired, &context) != 0)
        return;
    ibv_ack_cq_events(fired, 1);
    cq->armed = VB_WAKE_NEVER;
    cq->has_fired = true;
    if (cq->on_wake)
        cq->on_wake(cq);
    else
        vb_watch_note_work(); // If this is not the progress thread, that must still arm it again.
}

bool vb_ib_cq_open(struct vb_ib_cq *cq, struct vb_ib_rail *rail, int entries)
{
    cq->channel = VB_IB_MAKE(ibv_create_comp_channel(rail->port.context));
    if (!cq->channel)
        return vb_ib_refused(rail, "create a completion channel", errno);
    fcntl(cq->channel->fd, F_SETFL, O_NONBLOCK);
    cq->watch = (struct vb_watch){cq->channel->fd, take_wake_up};
    vb_watch_add(&cq->watch);
    // The ranks of a host spread their interrupts over the device's vectors.
    struct ibv_context *context = rail->port.context;
    int vector = (int)(vb_boot.local_rank % vb_max(context->num_comp_vectors, 1));
    cq->verbs = VB_IB_MAKE(ibv_create_cq(context, entries, rail, cq->channel, vector));
    return cq->verbs || vb_ib_refused(rail, "create a completion queue", errno);
}

void vb_ib_cq_close(struct vb_ib_cq *cq)
{
    if (cq->verbs)
        ibv_destroy_cq(cq->verbs);
    if (cq->channel) {
        vb_watch_remove(&cq->watch);
        ibv_destroy_comp_channel(cq->channel);
    }
    *cq = (struct vb_ib_cq){0};
}

void vb_ib_cq_arm(struct vb_ib_cq *cq, enum vb_wake wake)
{
    if (wake <= cq->armed)
        return;
    cq->armed = wake;
    int error = ibv_req_notify_cq(cq->verbs, wake == VB_WAKE_URGENT);
    if (error)
        vb_ib_rail_fail(cq->verbs->cq_context, "arm a completion queue", error);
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

static bool open_rail(struct vb_ib_rail *rail, int completions)
{
    rail->events.fd = rail->port.context->async_fd;
    fcntl(rail->events.fd, F_SETFL, O_NONBLOCK);
    rail->budget = (int)vb_min(completions, rail->port.device.max_cqe);
    rail->spare = rail->budget / 2;
    rail->domain = VB_IB_MAKE(ibv_alloc_pd(rail->port.context));
    if (!rail->domain)
        return vb_ib_refused(rail, "allocate a protection domain", errno);
    // With this, mlx5 takes no lock to post, and has a doorbell page of our own. Few others have
    // it.
    rail->thread_domain = ibv_alloc_td(rail->port.context, &(struct ibv_td_init_attr){0});
    struct ibv_parent_domain_init_attr both = {.pd = rail->domain, .td = rail->thread_domain};
    struct ibv_pd *parent = both.td ? ibv_alloc_parent_domain(rail->port.context, &both) : NULL;
    rail->queue_domain = parent ? parent : rail->domain;
    return vb_ib_cq_open(&rail->sends, rail, rail->budget);
}

bool vb_ib_rails_open(void)
{
    // Where the kernel copies pinned pages at a fork, this call would only hide them from a child.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    struct vb_ib_choice *choice = vb_ib_choice_make();
    vb_ib.stripe_count = choice->stripe_count;
    vb_ib.can_stripe = choice->chosen_count > 1 && choice->stripe_count > 1;
    bool is_open = choice->chosen_count > 0;
    for (int index = 0; is_open && index < choice->chosen_count; index++) {
        struct vb_ib_rail *rail = &vb_ib.rails[vb_ib.rail_count++];
        rail->index = index;
        rail->port = *choice->chosen[index];
        choice->chosen[index]->context = NULL;
        vb_ib.addresses[index] = rail->port.address;
        vb_ib.can_stripe |= rail->port.address.path_count > 1;
        is_open = open_rail(rail, send_completions(choice->chosen_count));
    }
    vb_ib_choice_free(choice);
    return is_open;
}

void vb_ib_rails_close(void)
{
    for (struct vb_ib_rail *rail = vb_ib.rails; rail < vb_ib.rails + vb_ib.rail_count; rail++) {
        vb_ib_cq_close(&rail->sends);
        size_t position = 0;
        for (struct ibv_ah *handle; (handle = vb_map_next(&rail->routes, &position));)
            ibv_destroy_ah(handle);
        vb_map_clear(&rail->routes);
        if (rail->queue_domain != rail->domain)
            ibv_dealloc_pd(rail->queue_domain);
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
