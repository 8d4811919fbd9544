// The kernel's one-line files.
#pragma once

#include "util/compiler.h"

struct vb_sysfs_line {
    char text[1024]; // Empty if the file cannot be read.
};

// Takes a file's path, as for printf().
VB_PRINTF(1, 2) struct vb_sysfs_line vb_sysfs_read(const char *format, ...);
