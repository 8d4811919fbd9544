// The algebra that loop programs are built with. Each operation returns the simplest step for its
// result, so that a layout compiles alike however it was written. An empty step has size 0.
//
// While a program is being built, a step's `table` is an index into the builder's tables, and the
// first entry of every table is at offset 0.
#pragma once

#include "dt/program.h"

// A zeroed builder is ready for use.
struct vb_builder {
    struct vb_table {
        void *entries;
        int64_t bytes;
        int64_t runs;      // In one iteration.
        int64_t placed_at; // In the finished program; 0 until then.
        int64_t units;     // Its entries, if it has become a table of units.
    } * tables;
    int64_t table_count, table_capacity;
};

// Steps that are to run one after another. A zeroed sequence is empty.
struct vb_sequence {
    struct vb_step *steps;
    int64_t length, capacity;
};

static inline struct vb_step vb_step_run(int64_t offset, int64_t size, uint8_t element)
{
    return (struct vb_step){.offset = offset, .count = 1, .size = size, .element = element};
}

struct vb_step vb_step_repeat(struct vb_builder *builder, struct vb_step step, int64_t count,
                              int64_t stride);

void vb_sequence_add(struct vb_builder *builder, struct vb_sequence *sequence, struct vb_step step);

// Turns the sequence into one step, and frees it.
struct vb_step vb_sequence_close(struct vb_builder *builder, struct vb_sequence *sequence);

// Last of all: turns a table of many short blocks into one of units, if that is possible.
void vb_table_cut_into_units(struct vb_table *table);

int64_t vb_step_runs(const struct vb_builder *builder, const struct vb_step *step);
