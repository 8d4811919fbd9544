// Queues of events, and the asynchronous events of a context.
#include "strict.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct async_event {
    struct queued_event queued;
    struct ibv_async_event event;
};

void event_queue_open(struct event_queue *queue)
{
    queue->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    REQUIRE(queue->fd >= 0, "usage", "eventfd: %s", strerror(errno));
}

void event_queue_close(struct event_queue *queue)
{
    while (queue->pending.first)
        free(fifo_pop(&queue->pending));
    close(queue->fd);
}

void event_queue_put(struct event_queue *queue, struct queued_event *queued, const void *subject)
{
    queued->subject = subject;
    fifo_push(&queue->pending, queued);
    eventfd_write(queue->fd, 1);
}

static void count_down(struct event_queue *queue)
{
    eventfd_t one;
    eventfd_read(queue->fd, &one);
}

void *event_queue_take(struct event_queue *queue)
{
    while (!queue->pending.first) {
        struct pollfd readable = {.fd = queue->fd, .events = POLLIN};
        if (fcntl(queue->fd, F_GETFL) & O_NONBLOCK)
            return null_with(EAGAIN);
        leave(NULL);
        poll(&readable, 1, -1);
        enter();
    }
    count_down(queue);
    return fifo_pop(&queue->pending);
}

void event_queue_purge(struct event_queue *queue, const void *subject)
{
    struct fifo all = fifo_take_all(&queue->pending);
    for (struct queued_event *queued; (queued = fifo_pop(&all));) {
        if (queued->subject == subject) {
            count_down(queue);
            free(queued);
        } else {
            fifo_push(&queue->pending, queued);
        }
    }
}

// NULL for the events of a port or a device.
static int *unacknowledged_count(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
        return &((struct cq *)event->element.cq)->unacknowledged;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        return &((struct srq *)event->element.srq)->unacknowledged;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
        return &((struct qp *)event->element.qp)->unacknowledged;
    default:
        return NULL;
    }
}

void raise_event(struct ibv_context *context, enum ibv_event_type type, void *subject)
{
    struct async_event *queued = allocate(sizeof *queued);
    queued->event.event_type = type;
    if (subject)
        queued->event.element.qp = subject;
    else
        queued->event.element.port_num = 1;
    event_queue_put(&context_of(context)->events, &queued->queued, subject);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    ENTER();
    struct async_event *queued = event_queue_take(&context_of(context)->events);
    if (!queued)
        return -1;
    *event = queued->event;
    free(queued);
    int *count = unacknowledged_count(event);
    if (count)
        ++*count;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    ENTER();
    int *count = unacknowledged_count(event);
    if (count)
        --*count;
}

// Does to the queue pair, or what it uses, what the event reports. Returns the event's subject.
static void *cause(enum ibv_event_type type, struct qp *qp)
{
    switch (type) {
    case IBV_EVENT_CQ_ERR:
        ((struct cq *)qp->verbs.send_cq)->is_broken = true;
        return qp->verbs.send_cq;
    case IBV_EVENT_SRQ_ERR:
        ((struct srq *)qp->verbs.srq)->is_broken = true;
        return qp->verbs.srq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        qp_fail(qp);
        return qp;
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_PATH_MIG_ERR:
        return qp;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_PORT_ERR:
        adapters[context_of(qp->verbs.context)->device].is_down = true;
        return NULL;
    default:
        return NULL;
    }
}

void inject_events(struct qp *qp)
{
#define POINT(name)                                                                                \
    {                                                                                              \
        "event_" #name, IBV_EVENT_##name                                                           \
    }
    static const struct {
        const char *point;
        enum ibv_event_type type;
    } events[] = {POINT(CQ_ERR),       POINT(SRQ_ERR),       POINT(QP_FATAL),
                  POINT(QP_REQ_ERR),   POINT(QP_ACCESS_ERR), POINT(COMM_EST),
                  POINT(PATH_MIG_ERR), POINT(DEVICE_FATAL),  POINT(PORT_ERR),
                  POINT(PORT_ACTIVE),  POINT(LID_CHANGE),    POINT(GID_CHANGE),
                  POINT(PKEY_CHANGE),  POINT(SM_CHANGE),     POINT(CLIENT_REREGISTER)};
    if (!getenv("STRICT_FAIL") && !getenv("STRICT_CENSUS"))
        return;
    for (size_t index = 0; index < sizeof events / sizeof *events; index++) {
        enum ibv_event_type type = events[index].type;
        if ((type != IBV_EVENT_SRQ_ERR || qp->verbs.srq) && injected(events[index].point))
            raise_event(qp->verbs.context, type, cause(type, qp));
    }
}
