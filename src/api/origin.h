// For the entry points that make a communicator, a window or a file: see core/origin.h.
#pragma once

#include "util/object.h"

// `made` may be NULL.
void vb_api_note_origin(void *made, int function, const void *return_address);
