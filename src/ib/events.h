// What an adapter reports of its own accord, and the failures that follow from it.
#pragma once

#include "ib/connection.h"

// Has each rail's asynchronous events handled as they come, until the rails are closed.
void vb_ib_events_watch(void);

VB_COLD void vb_ib_qp_fail_by_status(struct vb_ib_qp *qp, const struct ibv_wc *completion);
VB_COLD void vb_ib_qp_fail_to_post(struct vb_ib_qp *qp, int error);
