// Valgrind's memcheck keeps, for each process apart, which bytes have been set. It misses what an
// adapter or another process writes, and goes on believing what it last saw there. So a rank under
// it gives them only memory that it never writes itself, and copies users' data by its own
// instructions. Only a window in shared memory cannot be kept so.
#pragma once

#include "util/compiler.h"
#include <sys/socket.h>

// Not under Valgrind's other tools, which should see the usual paths, nor in a build that lacked
// its header.
VB_EXTERN bool vb_under_memcheck;

// Has it take these bytes for set.
VB_COLD void vb_memcheck_define(const void *start, size_t size);

// As sendmsg(), for users' data: that must exist, but may have unset bytes, such as padding.
VB_COLD ssize_t vb_memcheck_send(int fd, const struct msghdr *message, int flags);
