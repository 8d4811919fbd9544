#include "ib/events.h"
#include "ib/buffers.h"
#include "util/memory.h"

static void handle_event(struct vb_ib_rail *rail, const struct ibv_async_event *event)
{
    const char *text = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        vb_ib_receives_grow(rail);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: {
        const struct vb_ib_qp *qp = event->element.qp->qp_context;
        if (!qp) // It is for datagrams, and is restarted.
            break;
        vb_failure_set("%s reported \"%s\". The peer may have used a buffer or a window that had "
                       "been freed here; if not, look for the driver's messages in \"dmesg\".",
                       rail->port.name, text);
        vb_ib_qp_break(qp);
        vb_ib_connection_report(qp->connection);
        break;
    }
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        if (!vb_ib.failure)
            vb_ib.failure = vb_format("%s reported \"%s\". Look for the driver's messages in "
                                      "\"dmesg\"; the adapter may need a reset.",
                                      rail->port.name, text);
        vb_ib_connections_follow_failures();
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

static void take_events(struct vb_watch *watch)
{
    struct vb_ib_rail *rail = VB_CONTAINER(watch, struct vb_ib_rail, events);
    struct ibv_async_event event;
    while (ibv_get_async_event(rail->port.context, &event) == 0) {
        ibv_ack_async_event(&event);
        handle_event(rail, &event);
    }
    if (errno != EAGAIN && errno != EINTR) {
        vb_ib_rail_fail(rail, "read the device's events", errno);
        vb_ib_connections_follow_failures();
        vb_watch_remove(watch);
    }
}

void vb_ib_events_watch(void)
{
    for (int index = 0; index < vb_ib.rail_count; index++) {
        vb_ib.rails[index].events.ready = take_events;
        vb_watch_add(&vb_ib.rails[index].events);
    }
}

static const char *advice_on(const struct vb_ib_qp *qp, enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return vb_ib_silence_advice(qp->rail);
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
        return "A buffer or a window was probably freed while it was in use. Check the program.";
    default:
        return "Look for the driver's messages in \"dmesg\" on both hosts.";
    }
}

void vb_ib_qp_fail_by_status(struct vb_ib_qp *qp, const struct ibv_wc *completion)
{
    // A flush that no failed request came before has its cause in an event.
    if (!qp->connection->failure && completion->status == IBV_WC_WR_FLUSH_ERR)
        take_events(&qp->rail->events);
    if (qp->connection->failure)
        return;
    vb_failure_set("%s reported \"%s\" (vendor code 0x%x). %s", qp->rail->port.name,
                   ibv_wc_status_str(completion->status), completion->vendor_err,
                   advice_on(qp, completion->status));
    vb_ib_qp_break(qp);
}

void vb_ib_qp_fail_to_post(struct vb_ib_qp *qp, int error)
{
    // From mlx5, ENOMEM here is about the request, not about locked memory.
    vb_ib_refused(qp->rail, "post a request", error == ENOMEM ? EINVAL : error);
    vb_ib_connection_fail(qp->connection);
}
