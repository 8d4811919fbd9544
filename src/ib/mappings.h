// Which of the process's mappings can be watched, and which are watched already.
#pragma once

#include "util/compiler.h"

typedef bool vb_ib_watcher(uintptr_t start, uintptr_t end);

// Has each mapping that holds any of these whole pages watched. False if that fails, or if one
// could lose pages with no event.
bool vb_ib_mappings_watch(uintptr_t start, uintptr_t end, vb_ib_watcher *start_watching);

// For each range that has been unmapped, before the next call of the above.
void vb_ib_mappings_forget(uintptr_t start, uintptr_t end);
