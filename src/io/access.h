// Reads and writes. Each is a state machine, the same whether a blocking call runs it itself or
// progress runs it for a nonblocking one.
#pragma once

#include "core/request.h"
#include "io/disk.h"
#include "p2p/wait.h"

// The words of the MPI function's name. With none of AT, SHARED and ORDERED, the individual pointer
// gives the offset.
enum {
    VB_IO_READ = 0,
    VB_IO_WRITE = 1,
    VB_IO_AT = 2,
    VB_IO_ALL = 4,
    VB_IO_SHARED = 8,
    VB_IO_ORDERED = 16,
};

int vb_file_access(struct vb_file *file, int mode, int64_t offset, const void *buffer,
                   int64_t count, struct vb_type *type, MPI_Status *status);
int vb_file_start(struct vb_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                  struct vb_type *type, struct vb_request **request);
int vb_file_begin(struct vb_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                  struct vb_type *type);
int vb_file_end(struct vb_file *file, int mode, const void *buffer, MPI_Status *status);

// The rest is for the states.

// A state starts some work and names the `next`, which runs once all that work is done.
struct vb_io_access;
typedef void vb_io_state(struct vb_io_access *access);

struct vb_io_access {
    struct vb_request request;
    struct vb_file *file;
    int mode;
    bool blocking;
    int64_t offset; // In etypes.
    struct vb_io_data data;
    char *converted;         // The data as the file holds it, unless that is how memory does.
    struct vb_cursor memory; // Over that or the user's buffer. Its position ends as the bytes done.
    struct vb_portion portion;

    vb_io_state *next; // NULL after the last.
    int pending;       // Messages, collectives, disk work and the earlier access that it waits for.
    vb_io_state *disk_work; // What `job` runs.
    struct vb_disk_job job;
    int64_t disk_error; // The first errno.
    struct vb_two_phase *two_phase;
    struct vb_io_relay *relay;
    vb_io_state *give_up; // Takes the place of `next` once a message or a collective has failed.

    struct vb_list in_file; // Among the file's collective accesses.
    struct vb_list link; // Among those ready for a state; once finished, the file's `unreported`.
    bool is_reported;    // Some call has returned its outcome, or is about to.
    char *failure;       // A copy of the request's, which goes before `destroy`.
    struct vb_deferred_call deferred;
};

// Runs the states from `next` on, here if the access is blocking, and completes its request.
void vb_io_launch(struct vb_io_access *access);

// Unless `error` is MPI_SUCCESS.
void vb_io_record(struct vb_io_access *access, int error);

// For each thing that a state has counted in `pending`.
void vb_io_work_done(struct vb_io_access *access);

// For a collective that it has counted there. An error overrides the next state, so a state names
// that before it starts any work.
void vb_io_communicated(void *argument, int error);

enum vb_io_tag { VB_IO_VIEW_TAG, VB_IO_DATA_TAG, VB_IO_RELAY_TAG };

// Starts a message on the file's communicator, and counts it.
void vb_io_post(struct vb_io_access *access, bool sending, const void *data, int64_t bytes,
                int rank, enum vb_io_tag tag);

// Runs `work` without the lock: at once in a blocking call, otherwise on the disk thread.
void vb_io_use_disk(struct vb_io_access *access, vb_io_state *work);

// The first states of an independent access and of a collective one.
void vb_io_independent(struct vb_io_access *access);
void vb_io_collective(struct vb_io_access *access);
