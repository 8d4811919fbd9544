// Unchanging lists of distinct numbers from 0 up, such as a group's members, kept small. A list
// holds no pointers, so it can be sent as it is. Release one with free().
//
// It is a series of boxes, each a set of nested strides, such as a block of a grid with its axes in
// any order. Where that would be larger, it is the numbers, in as few bits as their range needs.
#pragma once

#include "util/compiler.h"

struct vb_int_list {
    int32_t bytes; // With this header; a multiple of 8.
    int32_t count;
    int32_t least, most;
    int32_t box_count; // 0 if it holds the numbers.
    int32_t ascends;
    uint64_t words[];
};

// `count` is at least 1.
struct vb_int_list *vb_int_list_new(const int *values, int count);
struct vb_int_list *vb_int_list_regular(int count, int first, int stride);

int vb_int_list_at(const struct vb_int_list *list, int place);

// Whether a search needs the list's index: it does not ascend, and is more than a few boxes.
bool vb_int_list_needs_index(const struct vb_int_list *list);

// The places, in ascending order of their values.
struct vb_int_list *vb_int_list_index(const struct vb_int_list *list);

// The place of `value`, or -1. `index` is NULL if it needs none.
int vb_int_list_find(const struct vb_int_list *list, const struct vb_int_list *index, int value);

// For one that another process has sent: whether reading it stays within so many bytes.
bool vb_int_list_fits(const struct vb_int_list *list, size_t bytes);
