// The system calls that move a file's data. They run without the library's lock, on any thread, and
// return 0 or an errno.
#pragma once

#include "io/file.h"
#include <sys/stat.h>

// With the size as other hosts have left it.
int vb_disk_status(const struct vb_file *file, struct stat *status);

// Whether "ulimit -f" forbids a byte at that offset. The kernel would answer with SIGXFSZ.
bool vb_disk_is_past_limit(const struct vb_file *file, int64_t offset);

// The lock belongs to the open file, so it holds against other opens in this process too.
int vb_disk_lock(const struct vb_file *file, int command, short type, int64_t first, int64_t end);

int vb_disk_write(const struct vb_file *file, const char *data, int64_t bytes, int64_t offset);

// Fewer bytes are *done where the file ends.
int vb_disk_read(const struct vb_file *file, char *data, int64_t bytes, int64_t offset,
                 int64_t *done);

struct vb_disk_results {
    struct vb_list jobs;
    _Atomic bool any;
};

// Work for the disk thread, which does it in order and then wakes the progress thread.
struct vb_disk_job {
    void (*run)(struct vb_disk_job *job);
    struct vb_disk_results *results;
    struct vb_list link;
};

// With the library's lock. False, with vb_failure(), if the thread cannot be started.
bool vb_disk_submit(struct vb_disk_job *job, struct vb_disk_results *results);

// With the library's lock. If jobs are done, makes `taken` the list of them and returns true.
bool vb_disk_take_done(struct vb_disk_results *results, struct vb_list *taken);

// With the library's lock, when no job is left. A later job starts the thread again.
void vb_disk_stop(void);
