// Sessions as objects. Starting and ending them is src/comm's job.
#pragma once

#include "core/errhandler.h"
#include "util/list.h"

struct vb_session {
    struct vb_object object;
    struct vb_errhandler *errhandler;
    int thread_level;
    int comms_leaving; // Communicators that we have given up, and some member has not.
    void *bsend;       // src/p2p's.
    struct vb_list comms;
};

struct vb_session *vb_session_new(struct vb_errhandler *errhandler, int thread_level);

// The session's communicators, or with NULL those of the world model.
struct vb_list *vb_session_comms(struct vb_session *session);

// Both accept NULL. Groups and communicators keep a finalised session's memory, not its handle.
struct vb_session *vb_session_retain(struct vb_session *session);
void vb_session_release(struct vb_session *session);
