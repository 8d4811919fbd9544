// Joining two groups into an intercommunicator through their leaders.
#pragma once

#include "boot/directory.h"
#include "comm/talk.h"

// What a leader knows. With an error, vb_failure() has the cause, and its whole group gets both.
struct vb_bridge {
    int error;
    int remote_leader; // Its id.
    struct vb_talk talk;
};

// Collective over `local`. `bridge` matters only at the leader.
int vb_bridge_cross(struct vb_comm *local, int leader, struct vb_bridge bridge,
                    struct vb_comm **made);

// Keeps the card of a process, unless it is of our own job. False, with vb_failure(), if another
// process is known by that name.
bool vb_bridge_add_address(int id, const struct vb_peer_address *card);
