// Adds queue pairs on further rails, and further paths on each. Each end tells its rails, offers
// its queue pairs, says when it has connected them, and then tries each with a read: two ports may
// well be on networks that do not meet. If one fails, the connection goes on with those before it.
#include "boot/boot.h"
#include "ib/message.h"
#include "ib/pairing.h"
#include "util/memory.h"
#include <string.h>

enum step { RAILS, QP_ADDRESSES, READY, TRIAL };

struct stripe_message {
    int32_t step;
    int32_t count; // Of rails; later of queue pairs, the first included.
    union {
        struct {
            struct vb_ib_address rails[VB_RDMA_RAILS_MAX];
            int32_t stripe_count;
        };
        struct {
            struct vb_ib_qp_address address;
            struct vb_ib_qp_info info;
        } qps[VB_IB_QPS_MAX];
    };
};

static void owe(struct vb_ib_connection *connection, enum step step)
{
    connection->striping.owed |= 1U << step;
    vb_ib_connection_wait(connection);
}

void vb_ib_stripe_begin(struct vb_ib_connection *connection)
{
    if (connection->striping.has_begun)
        return;
    connection->striping.has_begun = true;
    if (vb_ib.can_stripe && connection->first.remote.can_stripe &&
        connection->peer->id != vb_boot.rank)
        owe(connection, RAILS);
}

// The rails of the first queue pair, and then the best pairs that share none with it.
static int choose_pairs(const struct vb_ib_connection *connection,
                        const struct stripe_message *theirs, struct vb_ib_rail_pair *chosen)
{
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int pair_count = vb_ib_pair_rails(vb_ib.addresses, vb_ib.rail_count, theirs->rails,
                                      theirs->count, vb_ib_is_lower_end(connection), pairs);
    int count = 1, most = (int)vb_min(vb_ib.stripe_count, theirs->stripe_count);
    chosen[0] =
        (struct vb_ib_rail_pair){connection->first.rail->index, connection->first.remote.rail};
    for (int at = 0; at < pair_count && count < most; at++)
        if (pairs[at].own != chosen[0].own && pairs[at].theirs != chosen[0].theirs)
            chosen[count++] = pairs[at];
    return count;
}

static void open_qps(struct vb_ib_connection *connection, const struct stripe_message *theirs)
{
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int pair_count = choose_pairs(connection, theirs, pairs), count = 0;
    connection->further = vb_alloc((VB_IB_QPS_MAX - 1) * sizeof *connection->further);
    for (int index = 1; index < VB_IB_QPS_MAX; index++)
        vb_ib_qp_init(connection, index);
    for (int at = 0; at < pair_count; at++) {
        struct vb_ib_rail *rail = &vb_ib.rails[pairs[at].own];
        int64_t paths =
            vb_min(rail->port.address.path_count, theirs->rails[pairs[at].theirs].path_count);
        paths = vb_max(1, vb_min(paths, (VB_IB_QPS_MAX - 1) / pair_count));
        // A bond gives its links to queue pairs in the order in which they are made. The first
        // queue pair is far older, so it is not counted among several paths.
        for (int64_t left = paths + (at == 0 && paths > 1); left > 0; left--)
            vb_ib_qp_at(connection, count++)->rail = rail;
    }
    connection->striping.count = count;
    for (int index = 1; index < connection->striping.count; index++) {
        struct vb_ib_qp *qp = vb_ib_qp_at(connection, index);
        if (!(qp->place = vb_ib_budget_take_for_striping()))
            connection->striping.count = index;
        else if (!vb_ib_qp_open(qp))
            vb_ib_qp_break(qp);
    }
}

static bool send_notice(struct vb_ib_connection *connection, enum step step)
{
    struct stripe_message notice;
    memset(&notice, 0, sizeof notice);
    notice.step = step;
    notice.count = connection->striping.count;
    if (step == RAILS) {
        memcpy(notice.rails, vb_ib.addresses, sizeof notice.rails);
        notice.count = vb_ib.rail_count;
        notice.stripe_count = vb_ib.stripe_count;
    }
    for (int index = 1; step == QP_ADDRESSES && index < notice.count; index++) {
        notice.qps[index].address = vb_ib_qp_address(vb_ib_qp_at(connection, index));
        notice.qps[index].info = vb_ib_qp_info(vb_ib_qp_at(connection, index));
    }
    return vb_ib_send_control(connection, VB_IB_STRIPING, &notice, sizeof notice);
}

static void end_trial(struct vb_rdma_completion *trial)
{
    struct vb_ib_connection *connection =
        VB_CONTAINER(trial, struct vb_ib_connection, striping.trial);
    if (!trial->failed && connection->qp_count < connection->striping.count) {
        connection->qp_count++;
        owe(connection, TRIAL);
    }
}

static bool try_next_qp(struct vb_ib_connection *connection)
{
    if (connection->qp_count >= connection->striping.count)
        return true;
    struct vb_ib_qp *qp = vb_ib_qp_at(connection, connection->qp_count);
    if (!vb_ib_qp_has_room(qp))
        return false;
    connection->striping.trial.done = end_trial;
    vb_ib_qp_post_flush(qp, VB_IB_FOR_CONTROL, &connection->striping.trial);
    return true;
}

bool vb_ib_stripe_post(struct vb_ib_connection *connection)
{
    for (unsigned *owed = &connection->striping.owed; *owed; *owed &= *owed - 1) {
        enum step step = __builtin_ctz(*owed);
        if (!(step == TRIAL ? try_next_qp(connection) : send_notice(connection, step)))
            return false;
    }
    return true;
}

bool vb_ib_stripe_receive(struct vb_ib_connection *connection, const void *bytes, size_t size)
{
    const struct stripe_message *notice = bytes;
    struct vb_ib_striping *striping = &connection->striping;
    if (connection->failure)
        return true;
    if (size != sizeof *notice || notice->step != striping->steps_heard++ ||
        notice->step >= TRIAL || notice->count < 1 ||
        notice->count > (notice->step == RAILS ? VB_RDMA_RAILS_MAX : VB_IB_QPS_MAX))
        return false;
    vb_ib_stripe_begin(connection);
    if (notice->step == RAILS)
        open_qps(connection, notice);
    else
        striping->count = (int)vb_min(striping->count, notice->count);
    for (int index = 1; notice->step == QP_ADDRESSES && index < striping->count; index++)
        if (!vb_ib_qp_connect_to(vb_ib_qp_at(connection, index), &notice->qps[index].address,
                                 &notice->qps[index].info))
            vb_ib_qp_break(vb_ib_qp_at(connection, index));
    owe(connection, notice->step + 1);
    return true;
}
