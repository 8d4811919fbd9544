// Linux's NFS client caches names, sizes and pages, and hosts do not hear of each other's changes.
// These functions get past those caches, and do next to nothing on other file systems. They run
// without the library's lock, and those that return an int give 0 or an errno.
#pragma once

#include "io/file.h"

// Before a name on NFS is used.
void vb_nfs_refresh_name(const char *path);

// For a regular file that has just been opened: chooses how to access it.
int vb_nfs_prepare(const struct vb_file *file);

int vb_nfs_refresh_size(const struct vb_file *file);

// Later reads see all that other hosts have synced.
int vb_nfs_refresh_data(const struct vb_file *file);
