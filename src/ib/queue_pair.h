// Making, connecting and destroying a reliable queue pair.
#pragma once

#include "ib/budget.h"
#include "ib/work.h"

// These three return false with vb_failure(). Of `path` only the route, the peer's queue pair and
// the two sequence numbers count.
bool vb_ib_qp_open(struct vb_ib_qp *qp);
bool vb_ib_qp_connect(struct vb_ib_qp *qp, struct ibv_qp_attr path,
                      const struct vb_ib_qp_info *info);
bool vb_ib_qp_connect_to(struct vb_ib_qp *qp, const struct vb_ib_qp_address *far,
                         const struct vb_ib_qp_info *info);

// Keeps what the far end has told. False with vb_failure() if that is impossible.
bool vb_ib_qp_learn(struct vb_ib_qp *qp, const struct vb_ib_qp_info *info);

// The adapter leaves its buffers alone from now on, and its works fail.
void vb_ib_qp_close(struct vb_ib_qp *qp);

struct vb_ib_qp_info vb_ib_qp_info(const struct vb_ib_qp *qp);
struct vb_ib_qp_address vb_ib_qp_address(const struct vb_ib_qp *qp);

// Sets how often its requests are signalled, which depends on the phase.
void vb_ib_qp_pace_signals(struct vb_ib_qp *qp);
