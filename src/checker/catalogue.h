// All that the checker can find. docs/checker.md has an example of each.
#pragma once

#include "dt/signature.h"

enum vb_finding_kind {
    VB_FOUND_OTHER_TYPES,
    VB_FOUND_OTHER_TYPE_NAMES,
    VB_FOUND_DISAGREEMENT,
    VB_FOUND_EARLY_READY_SEND,

    VB_FOUND_CHANGED_BUFFER,
    VB_FOUND_FREED_BUFFER,
    VB_FOUND_OVERLAP,
    VB_FOUND_SELF_OVERLAP,
    VB_FOUND_OVERRUN,

    VB_FOUND_DEADLOCK,
    VB_FOUND_NEED_OF_BUFFERING,
    VB_FOUND_NEED_OF_NO_BARRIER,

    VB_FOUND_CONFLICT,
    VB_FOUND_MIXED_OPERATIONS,
    VB_FOUND_TOUCHED_ORIGIN,
    VB_FOUND_UNTRUE_ASSERTION,
    VB_FOUND_FREED_WINDOW,

    VB_FOUND_UNRECEIVED,
    VB_FOUND_UNCOMPLETED,
    VB_FOUND_LEAK,
    VB_FINDING_KINDS
};

VB_EXTERN const struct vb_catalogue_entry {
    bool is_warning;
    const char *title;
    const char *advice; // Unless the finding has its own.
} vb_catalogue[VB_FINDING_KINDS];

static inline enum vb_finding_kind vb_finding_of_likeness(enum vb_likeness likeness)
{
    return likeness == VB_SAME_FORMATS ? VB_FOUND_OTHER_TYPE_NAMES : VB_FOUND_OTHER_TYPES;
}
