// Reads and writes. Each is a chain of stages, the same whether a blocking call runs them itself or
// progress runs them for a nonblocking one.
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

// The rest is for the stages.

// A stage starts some work and names the `next`, which runs once all that work is done.
struct vb_access;
typedef void vb_stage(struct vb_access *access);

struct vb_access {
    struct vb_request request;
    struct vb_file *file;
    int mode;
    bool blocking;
    int64_t offset; // In etypes.
    struct vb_data data;
    char *converted;         // The data as the file holds it, unless that is how memory does.
    struct vb_cursor memory; // Over that or the user's buffer. Its position ends as the bytes done.
    struct vb_portion portion;

    vb_stage *next;      // NULL after the last.
    int pending;         // Messages, collectives, disk work and the turn that it waits for.
    vb_stage *disk_work; // What `job` runs.
    struct vb_disk_job job;
    int64_t disk_error; // The first errno.
    struct vb_exchange *exchange;

    struct vb_list turn; // Among the file's collective accesses.
    struct vb_list link; // Among those ready for a stage; once finished, the file's `unreported`.
    bool is_reported;    // Some call has returned its outcome, or is about to.
    char *failure;       // A copy of the request's, which goes before `destroy`.
    struct vb_deferred_call deferred;
};

// Runs the stages from `next` on, here if the access is blocking, and completes its request.
void vb_access_launch(struct vb_access *access);

// Unless `error` is MPI_SUCCESS.
void vb_access_record(struct vb_access *access, int error);

// For each thing that a stage has counted in `pending`.
void vb_access_work_done(struct vb_access *access);

// Runs `work` without the lock: at once in a blocking call, otherwise on the disk thread.
void vb_access_use_disk(struct vb_access *access, vb_stage *work);

// The first stages of an independent access and of a collective one.
void vb_access_alone(struct vb_access *access);
void vb_access_together(struct vb_access *access);
