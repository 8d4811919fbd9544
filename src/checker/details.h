// What the kinds of a call's arguments tell the checker, beyond core/call.h. The entry points fill
// it in, as api/generator/observers.py says. What a call lacks is zero.
#pragma once

#include "util/object.h"

struct vb_coll_call;
struct vb_group;
struct vb_op;
struct vb_type;

struct vb_buffer_argument {
    const char *name;
    const void *address;
    int64_t count; // 0 if the call ignores it.
    struct vb_type *type;
    bool is_written;
};

// Where the caller keeps a handle, or the int of a keyval.
struct vb_handle_place {
    enum vb_kind kind;
    const void *place;
};

struct vb_details {
    const void *return_address, *callers_frame;
    struct vb_buffer_argument buffers[3];  // In the order of the parameters.
    const struct vb_coll_call *collective; // In their place.
    struct vb_handle_place made[2], changed;

    // The parameters of these names.
    int64_t target_disp, target_count;
    struct vb_type *target_datatype;
    struct vb_op *op;
    struct vb_group *group;
    int assert, lock_type;
    const void *base;
    int64_t size, disp_unit;
    void *baseptr;
    int partitions, partition, partition_low, partition_high, length;
    const int *array_of_partitions;
};
