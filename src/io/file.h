// Open files. A function that returns an int gives an error class; a collective one fails on every
// rank if it fails on any.
#pragma once

#include "core/comm.h"
#include "core/info.h"
#include "io/stripes.h"
#include "io/subgroups.h"
#include "io/view.h"
#include "util/list.h"
#include <pthread.h>

// The same on every rank.
struct vb_file_hints {
    int64_t collective_buffering, aggregators, chunk;
    struct vb_stripes stripes;
};

struct vb_file {
    struct vb_object object;
    struct vb_errhandler *errhandler;
    struct vb_comm *comm; // A duplicate that nothing else uses.
    struct vb_endpoint *endpoint;
    int fd; // -1 once it is closed.
    int amode;
    enum vb_file_system system; // For this rank. Another may run on the server.
    bool has_long_runs;         // In all ranks' views, so no collective access need ask whether to
                                // aggregate.
    int64_t size_limit;         // "ulimit -f" when it was opened.
    char *name;                 // As the user gave it.
    char *path_to_erase;        // With MPI_MODE_DELETE_ON_CLOSE.
    struct vb_write_back *write_back; // NULL unless it is on a local disk, and will be synced.
    struct vb_file_hints hints;
    struct vb_view view;
    int64_t pointer; // In etypes.

    bool atomic, has_locks;
    pthread_mutex_t atomic_mutex; // The threads of a process share its locks on the file.

    struct vb_shared_pointer {
        int64_t value;    // On rank 0 the pointer; elsewhere the latest answer.
        uint64_t request; // The number of this rank's latest.
        bool is_asking, answered, has_relayed;
        struct vb_rank_table answers; // See pointer.c.
    } shared;

    int64_t accesses;           // Those not finished.
    struct vb_list collectives; // The collective ones among them, of which the first runs.
    struct vb_io_access *split; // Between a split collective's begin and its end.

    // Two-phase access sends a view once to each collector of the subgroup that needs it.
    struct vb_subgroups subgroups;
    struct vb_rank_table views;        // On a collector, the others' loop programs, by place.
    struct vb_rank_table view_sent_to; // A set of collectors.
    struct vb_io_room *room;           // NULL until a call has taken two phases.

    // Errors that no call has returned yet, for the next sync or close: the failed accesses whose
    // requests the program holds, and the first error of one that it has freed.
    struct vb_list unreported;
    int freed_error;
    char *freed_failure;
};

VB_EXTERN struct vb_map vb_open_files; // By the context of their communicators.

struct vb_file *vb_file_new(struct vb_comm *comm, const char *name, int amode,
                            struct vb_errhandler *errhandler);
void vb_file_release(struct vb_file *file);
void vb_file_forget_views(struct vb_file *file);

// Waits for this rank's accesses, which makes the communicator free for a blocking collective.
void vb_file_drain(struct vb_file *file);

// open.c
int vb_file_open(struct vb_comm *comm, const char *name, int amode, const struct vb_info *info,
                 struct vb_errhandler *errhandler, struct vb_file **opened);
int vb_file_close(struct vb_file **handle);
int vb_file_sync(struct vb_file *file);
int vb_file_delete(const char *name);

// size.c
int vb_file_size(struct vb_file *file, MPI_Offset *size);
int vb_file_resize(struct vb_file *file, MPI_Offset size, bool preallocating);

// atomic.c
int vb_file_set_atomicity(struct vb_file *file, int atomic);

// hints.c
int vb_file_set_hints(struct vb_file *file, const struct vb_info *info);
struct vb_info *vb_file_hints(const struct vb_file *file);
struct vb_stripes vb_file_hinted_stripes(const struct vb_info *info);

// control.c
int vb_file_set_view(struct vb_file *file, MPI_Offset displacement, struct vb_type *etype,
                     struct vb_type *filetype, const char *representation,
                     const struct vb_info *info);
int vb_file_type_extent(struct vb_file *file, struct vb_type *type, int64_t *extent);

// access.c

// One of the errors that no call has returned yet. All of them then count as reported.
int vb_file_take_unreported(struct vb_file *file);

// error.c

// Takes the outcome of anything sent or received on the file's communicator. A rank that meets an
// error skips steps that the others wait for, so it revokes the communicator.
int vb_file_communicated(struct vb_file *file, int error);

// Runs this long are worth a system call each. On a host's own disk that costs no round trip, and
// no client takes a lock from another. Elsewhere it does while runs share a stripe.
static inline int64_t vb_file_long_run(const struct vb_file *file)
{
    if (file->system == VB_FS_LOCAL)
        return 16 * VB_KIB;
    return vb_max(256 * VB_KIB, vb_min(file->hints.stripes.unit, file->hints.chunk));
}

// Gives every rank one rank's error and its text; or else MPI_ERR_NOT_SAME unless all passed the
// same `value`, which `what` names. A rank that brings an error gets that one back.
int vb_file_agree(struct vb_file *file, int error, int64_t value, const char *what);

static inline int vb_file_agree_on_error(struct vb_file *file, int error)
{
    return vb_file_agree(file, error, 0, "");
}

// For calls that MPI_MODE_SEQUENTIAL forbids, and for those that change the file.
int vb_file_check_seekable(const struct vb_file *file);
int vb_file_check_writable(const struct vb_file *file);

// The class for an errno, with "cannot ACTION NAME: ..." in vb_failure(); MPI_SUCCESS for 0.
int vb_file_error(int number, const char *action, const char *name);

// pointer.c. Positions are in etypes.
int vb_file_seek(struct vb_file *file, int64_t *pointer, int64_t offset, int whence);
int vb_file_seek_shared(struct vb_file *file, MPI_Offset offset, int whence);
int vb_file_byte_offset(struct vb_file *file, MPI_Offset offset, MPI_Offset *bytes);

// Both move the shared pointer on, and tell where this rank's `amount` starts. The second is
// collective, and serves the ranks in order.
int vb_file_take_shared(struct vb_file *file, int64_t amount, int64_t *start);
int vb_file_take_ordered(struct vb_file *file, int64_t amount, int64_t *start);

// Before a file is opened, since its ranks may then ask for the shared pointer.
void vb_file_listen(void);

// For a report on a hung job: whom the accesses to a file wait for.
struct vb_report;
void vb_file_explain(const void *file, struct vb_report *report);
