// What a process asked of the device, for tests to read: lines of KEY=VALUE in $STRICT_TRACE/rankR.
#include "strict.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct totals totals;

void trace(const char *event, struct ibv_context *context, const char *format, ...)
{
    const char *folder = getenv("STRICT_TRACE");
    if (!folder)
        return;
    int error = errno;
    char path[PATH_MAX], text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    mkdir(folder, 0777);
    snprintf(path, sizeof path, "%s/rank%ld", folder, own_rank());
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    REQUIRE(file >= 0, "usage", "%s: %s", path, strerror(errno));
    dprintf(file, "event=%s rank=%ld device=%s %s\n", event, own_rank(),
            context ? context->device->name : "all", text);
    close(file);
    errno = error;
}

static const char *gid_text(union ibv_gid gid, char *text)
{
    return inet_ntop(AF_INET6, gid.raw, text, INET6_ADDRSTRLEN);
}

static const char *route_text(const struct ibv_ah_attr *attr)
{
    static char text[128];
    char gid[INET6_ADDRSTRLEN];
    snprintf(text, sizeof text, "tclass=%d sl=%d flow_label=%u peer_lid=%d peer_gid=%s",
             attr->is_global ? attr->grh.traffic_class : 0, attr->sl, attr->grh.flow_label,
             attr->dlid, gid_text(attr->grh.dgid, gid));
    return text;
}

void trace_ah(struct ibv_context *context, const struct ibv_ah_attr *attr)
{
    trace("ah", context, "%s", route_text(attr));
}

void trace_state(const struct qp *qp)
{
    const struct ibv_qp_attr *attr = &qp->attr;
    const char *event = qp->state == IBV_QPS_RTR ? "rtr" : "rts";
    struct ibv_context *context = qp->verbs.context;
    struct port port = {own_node, context_of(context)->device};
    char gid[INET6_ADDRSTRLEN];
    gid_text(gid_of(port, !profile.is_infiniband), gid);
    if (qp->verbs.qp_type == IBV_QPT_UD)
        trace(event, context, "type=UD qpn=%u lid=%d gid=%s qkey=%u", qp->verbs.qp_num,
              lid_of(port), gid, attr->qkey);
    else
        trace(event, context,
              "type=RC qpn=%u lid=%d gid=%s rq_psn=%u sq_psn=%u min_rnr_timer=%d timeout=%d %s",
              qp->verbs.qp_num, lid_of(port), gid, attr->rq_psn, attr->sq_psn, attr->min_rnr_timer,
              attr->timeout, route_text(&attr->ah_attr));
}

static uint64_t largest_inline(enum ibv_wr_opcode plain, enum ibv_wr_opcode with_immediate)
{
    uint64_t largest = totals.largest_inline[plain];
    raise_to(&largest, totals.largest_inline[with_immediate]);
    return largest;
}

__attribute__((destructor)) static void trace_totals(void)
{
    if (!own_node || is_forked_child || !getenv("STRICT_TRACE"))
        return;
    ENTER();
    trace("totals", NULL,
          "inline_send=%" PRIu64 " inline_write=%" PRIu64 " rnr_naks=%" PRIu64
          " srq_posted=%" PRIu64 " pinned=%" PRIu64 " datagrams=%" PRIu64 " overruns=%" PRIu64,
          largest_inline(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM),
          largest_inline(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM), totals.rnr_naks,
          totals.srq_posted, totals.pinned, totals.datagrams, totals.overruns);
}
