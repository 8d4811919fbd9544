// Brings the ranks' statistics to the rank that prints them.
#pragma once

struct vb_comm;

// Rank 0 prints those that reach it. With no communicator, that is only its own.
void vb_gather_stats(struct vb_comm *all);
