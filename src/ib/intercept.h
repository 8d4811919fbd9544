// The two calls that take private pages away with no event from userfaultfd: shmat() with
// SHM_REMAP, and madvise() that installs guards.
#pragma once

#include "util/compiler.h"

enum vb_ib_interception {
    VB_IB_NO_CALL,     // Neither has been made since the last check.
    VB_IB_SOME_CALL,   // One may have been.
    VB_IB_NOT_YET,     // They could go unseen: another thread is loading a library.
    VB_IB_NOT_POSSIBLE // They could go unseen for good. With vb_failure().
};

// The first check starts intercepting, which lasts as long as the process. Later ones make no
// system call, unless a library has been loaded meanwhile.
enum vb_ib_interception vb_ib_intercept_check(void);

// As of the last check, some object imports a function that can start threads which the C library
// does not count.
VB_EXTERN bool vb_ib_may_hide_threads;
