// Messages that set up a communicator, among processes that have none yet. A setup is known by a
// hash of what its members have in common, and a sender by its name.
#pragma once

#include "core/comm.h"

enum vb_setup_purpose { VB_SETUP_GROUP = 1, VB_SETUP_LEADERS };

struct vb_setup {
    uint64_t topic;
    int tag;
    struct vb_comm *comm; // Revoking it ends the setup. Or NULL.
};

struct vb_setup vb_setup_in(struct vb_comm *comm, enum vb_setup_purpose purpose, int tag);
struct vb_setup vb_setup_named(const char *text, enum vb_setup_purpose purpose);

// Sends and receives at once. `id` is the other process's.
int vb_setup_sendrecv(struct vb_setup setup, int id, const void *ours, int64_t our_bytes,
                      void *theirs, int64_t their_bytes);

// Gives the whole group its rank 0's word. A member that misses it tells those that wait for it.
int vb_setup_bcast(struct vb_setup setup, const struct vb_group *group, uint64_t *word);
