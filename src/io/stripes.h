// How a parallel file system spreads a file over its servers. None of this needs the library's
// lock.
#pragma once

#include "io/file_system.h"
#include <stdint.h>
#include <sys/types.h>

// Pieces of `unit` bytes go to `factor` devices in turn. Either is 0 if it is not known or not
// given.
struct vb_stripes {
    int64_t unit, factor;
};

// As open(2) with O_CREAT. A new file gets the nearest stripes that Lustre has, or else its
// default.
int vb_stripes_create_on_lustre(const char *path, int flags, mode_t mode, struct vb_stripes wanted);

// What the file system says of an open file. Where it says nothing, the hints are believed.
struct vb_stripes vb_stripes_of(int fd, enum vb_file_system system, struct vb_stripes hinted);
