// Gathers and scatters along a tree of hosts. Each edge carries the blocks of the ranks below it as
// one stream of bytes, in segments, so that a rank in between holds only a few segments.
//
// A range of hosts is divided into up to 16 parts, and those again, down to single hosts and then
// ranks. The root speaks for each range that it is in, and the first leader for any other.
#pragma once

#include "coll/team.h"

struct vb_pipeline {
    struct vb_team members; // Those who have a block. Our rank is -1 if we are not among them.
    const struct vb_hosts *hosts;
    int root_peer; // As the schedule numbers it. It may be in the other group.
    bool scatters;
    // Of the members' blocks, as all know them. NULL if only the root does, and each its own.
    const struct vb_blocks *sizes;
};

// These two end with none of their messages under way.
void vb_plan_pipeline_root(const struct vb_pipeline *pipeline, const struct vb_blocks *all);
void vb_plan_pipeline_member(const struct vb_pipeline *pipeline, struct vb_items own);

// The second, in two parts. Without `sizes`, the first part must begin the schedule. The last rank
// is always a leaf, and may take other steps between the two.
struct vb_pipeline_node *vb_pipeline_join(const struct vb_pipeline *pipeline, struct vb_items own);
void vb_pipeline_flow(struct vb_pipeline_node *node);
