// Joining two groups into an intercommunicator through their leaders.
#pragma once

#include "boot/directory.h"
#include "comm/setup.h"

// What a leader knows. With an error, vb_failure() has the cause, and its whole group gets both.
struct vb_contact {
    int error;
    int remote_leader; // Its id.
    struct vb_setup setup;
};

// Collective over `local`. `contact` matters only at the leader.
int vb_leaders_connect(struct vb_comm *local, int leader, struct vb_contact contact,
                       struct vb_comm **made);

// Keeps the address of a process, unless it is of our own job. False, with vb_failure(), if another
// process is known by that name.
bool vb_leaders_add_address(int id, const struct vb_peer_address *address);
