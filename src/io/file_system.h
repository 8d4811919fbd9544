// The kinds of file system that are treated apart. Neither function needs the library's lock.
#pragma once

enum vb_file_system {
    VB_FS_OTHER, // Trusted with POSIX's reads and writes, and no more.
    VB_FS_LOCAL, // A host's own disk or memory: all who use a file share one cache of it.
    VB_FS_NFS,
    VB_FS_LUSTRE,
    VB_FS_GPFS,
};

enum vb_file_system vb_file_system_of(int fd);

// Judges by the longest part of the path that exists, as far as this host knows.
enum vb_file_system vb_file_system_at(const char *path);
