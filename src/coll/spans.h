// A buffer's blocks in host order, which is how hosts pass them on.
#pragma once

#include "coll/hosts.h"
#include "coll/schedule.h"

// A walk over the blocks of the ranks of some hosts, whose members must be known.
struct vb_spans {
    const struct vb_blocks *blocks;
    const struct vb_hosts *hosts;
    int host, index; // Of the next block.
    int left;        // How many blocks.
};

static inline struct vb_spans vb_spans_of(const struct vb_blocks *blocks,
                                          const struct vb_hosts *hosts, int first_host, int count)
{
    int ranks = vb_host_position(hosts, first_host + count) - vb_host_position(hosts, first_host);
    return (struct vb_spans){blocks, hosts, first_host, 0, ranks};
}

// The next block's rank. One must be left.
int vb_spans_next_rank(struct vb_spans *spans);

// As many of the next blocks as lie end to end. False if no data is left.
bool vb_spans_next(struct vb_spans *spans, struct vb_items *span);

// Adds the steps that copy the blocks into `packed`, or out of it.
void vb_plan_packing(struct vb_schedule *schedule, struct vb_spans spans, struct vb_items packed,
                     bool into_packed);

// vb_hosts_listed(), for as long as the schedule lasts.
struct vb_hosts vb_schedule_list_hosts(struct vb_schedule *schedule, const struct vb_hosts *hosts);
