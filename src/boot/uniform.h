// The settings that all ranks of a job must share. Each host reads its own files of defaults, and
// ranks that took different algorithms would hang or mix their messages up.
#pragma once

#include <stdbool.h>

// Before the card is published.
void vb_uniform_publish(void);

// After that. If ranks differ, at least one gets false, with vb_failure().
bool vb_uniform_check(void);
