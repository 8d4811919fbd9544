// The library's own threads.
#pragma once

#include "util/compiler.h"
#include <pthread.h>
#include <signal.h>

// Starts a thread that takes none of the application's signals. False with vb_failure().
bool vb_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

// How many of them run that free memory only under the library's lock. Whoever starts such a thread
// adds it afterwards, and takes it off before it ends.
VB_EXTERN _Atomic unsigned vb_locking_threads;

// For a short call into a library that a signal would disturb, or that starts threads. Returns the
// mask to put back.
sigset_t vb_block_signals(void);
