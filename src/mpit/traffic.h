// What this rank sends to each peer, and how fast the network carries it. All is under all locks.
#pragma once

#include "core/call.h"
#include "mpit/figures.h"
#include "p2p/transfer.h"

void vb_traffic_pause(bool pauses);

// Messages are counted by the peers themselves, and one-sided calls here.
void vb_traffic_add_access(const struct vb_observation *call, int64_t bytes);

// Of a receive that has matched a request-to-send.
void vb_traffic_add_match(const struct vb_transfer *receive);

// Time in which this rank had nothing to do, while bulk data crossed the network to or from `peer`.
void vb_traffic_add_link_time(const struct vb_peer *peer, int64_t time);

// Bytes of messages so far, also while no statistics are taken.
uint64_t vb_traffic_sent_to(const struct vb_comm *comm, int rank);

// Fills in the pairs and the links. Pause first.
void vb_traffic_rank(struct vb_stats *own);
