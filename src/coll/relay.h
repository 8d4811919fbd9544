// An alltoall in which hosts talk, not ranks. Each pair of hosts has a server on either side. It
// collects its host's blocks for the other host, trades them for the other's in one message each
// way, and deals those out.
//
// Hosts a and b make pairing (a + b) mod the number of hosts, and a host's rank number i serves the
// pairings that are i mod its ranks. So both hosts come to a pairing at about the same time, and
// need room for only a few at once.
#pragma once

#include "coll/team.h"

struct vb_exchange {
    struct vb_team ours, theirs; // The same, except between two groups.
    const struct vb_hosts *hosts, *their_hosts;
};

// Whether a relay can serve an alltoall of those blocks, and gains anything.
bool vb_can_relay(const struct vb_exchange *exchange, const struct vb_blocks *send,
                  const struct vb_blocks *receive);

// Of blocks that vary, the large ones and those within a host go straight to their ranks, and the
// steps must begin the schedule.
void vb_plan_relayed(const struct vb_exchange *exchange, const struct vb_blocks *send,
                     const struct vb_blocks *receive);
