// The standard's portable representation, external32: big-endian, with fixed sizes.
#pragma once

#include "dt/cursor.h"

// Bytes that the first `bytes` of the repeated type's data take in external32.
int64_t vb_external_size(struct vb_type *type, int64_t bytes);

// Converts the first `bytes` of the data, whole basic elements, to `external` or from it. That is
// in the host's memory.
void vb_external_convert(const void *buffer, int64_t count, struct vb_type *type, int64_t bytes,
                         void *external, bool packing);

// Visits the runs of the first `bytes` of the repeated type's data, each of one element.
static inline void vb_type_visit(struct vb_type *type, const void *buffer, int64_t bytes,
                                 vb_run_visitor *visit, void *context)
{
    struct vb_cursor cursor;
    vb_cursor_init_program(&cursor, buffer, bytes, vb_type_program(type, VB_TYPED));
    vb_cursor_visit(&cursor, bytes, visit, context);
}
