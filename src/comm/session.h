// Starting and ending MPI. The world model and each session count as one user of the runtime.
// Connections stay open until exit, so that starting again is cheap. Only MPI_Init waits for the
// job, unless the launcher makes a session do so.
#pragma once

#include "core/comm.h"
#include "core/info.h"
#include "core/session.h"
#include <pthread.h>
#include <stdatomic.h>

enum vb_world_state { VB_WORLD_NEW, VB_WORLD_OPEN, VB_WORLD_CLOSING, VB_WORLD_CLOSED };

// Any thread may read this without the lock, `state` first.
VB_EXTERN struct vb_world {
    _Atomic enum vb_world_state state;
    _Atomic int thread_level;
    pthread_t main_thread;
} vb_world;

// Set by src/io. It runs before the last user of the runtime ends, and may wait.
VB_EXTERN void (*vb_finish_files)(void);

// MPI_Init_thread and MPI_Finalize. All four return an error class.
int vb_world_open(int thread_level);
// `before_barrier` runs on all ranks, after the program's own callbacks, with a communicator over
// them.
int vb_world_close(void (*before_barrier)(struct vb_comm *all));

// The world model and the open sessions.
int vb_runtime_users(void);

int vb_session_open(const struct vb_info *hints, struct vb_errhandler *errhandler,
                    struct vb_session **opened);
int vb_session_close(struct vb_session *session);

struct vb_info *vb_session_hints(const struct vb_session *session);

int vb_process_set_count(void);
const char *vb_process_set_name(int index);

// A new reference, or NULL if there is no such set.
struct vb_group *vb_process_set(struct vb_session *session, const char *name);
