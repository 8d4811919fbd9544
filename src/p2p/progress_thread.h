// The progress thread, which makes progress while the application computes or sleeps.
#pragma once

#include "core/endpoint.h"

// Each does nothing if it has been done. False with vb_failure().
bool vb_progress_thread_start(void);
void vb_progress_thread_stop(void);
