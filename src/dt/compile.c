// From a datatype to its loop program. A type that appears many times is compiled once.
#include "dt/definition.h"
#include "dt/normalise.h"
#include "util/map.h"
#include "util/memory.h"
#include <string.h>

struct compiler {
    struct vb_builder builder;
    enum vb_form form;
    struct vb_map compiled; // From (type, copies) to a step.
};

static struct vb_step compile_copies(struct compiler *compiler, const struct vb_type *type,
                                     int64_t copies);

static struct vb_step compile_pair(struct compiler *compiler, const struct vb_element *pair)
{
    struct vb_step value = compile_copies(compiler, &vb_element_types[pair->value], 1);
    struct vb_step index = compile_copies(compiler, &vb_element_types[pair->index], 1);
    struct vb_sequence sequence = {0};
    index.offset = pair->index_offset;
    vb_sequence_add(&compiler->builder, &sequence, value);
    vb_sequence_add(&compiler->builder, &sequence, index);
    return vb_sequence_close(&compiler->builder, &sequence);
}

static struct vb_step compile_layout(struct compiler *compiler, const struct vb_type_layout *layout)
{
    if (!layout->displacements) {
        int64_t stride = layout->count > 1 ? (int64_t)vb_block_displacement(layout, 1) : 0;
        return vb_step_repeat(&compiler->builder,
                              compile_copies(compiler, layout->type, layout->length), layout->count,
                              stride);
    }
    struct vb_sequence sequence = {0};
    for (int64_t i = 0; i < layout->count; i++) {
        struct vb_step step =
            compile_copies(compiler, vb_block_type(layout, i), vb_block_length(layout, i));
        step.offset += (int64_t)vb_block_displacement(layout, i);
        vb_sequence_add(&compiler->builder, &sequence, step);
    }
    return vb_sequence_close(&compiler->builder, &sequence);
}

static struct vb_step compile_afresh(struct compiler *compiler, const struct vb_type *type,
                                     int64_t copies)
{
    if (copies > 1)
        return vb_step_repeat(&compiler->builder, compile_copies(compiler, type, 1), copies,
                              type->extent);
    return type->derived ? compile_layout(compiler, &type->derived->layout)
                         : compile_pair(compiler, &vb_elements[type->element]);
}

static struct vb_step compile_copies(struct compiler *compiler, const struct vb_type *type,
                                     int64_t copies)
{
    if (copies == 0 || type->size == 0)
        return (struct vb_step){0};
    bool typed = compiler->form == VB_TYPED;
    bool uniform =
        type->element != VB_ELEMENT_MIXED && vb_elements[type->element].group != VB_GROUP_PAIR;
    if (vb_type_is_run(type, copies) && (uniform || !typed))
        return vb_step_run(type->true_lb, copies * type->size, typed ? type->element : 0);

    struct vb_key key = {(uintptr_t)type, copies};
    const struct vb_step *known = vb_map_get(&compiler->compiled, key);
    if (known)
        return *known;
    struct vb_step step = compile_afresh(compiler, type, copies);
    vb_map_put(&compiler->compiled, key, vb_duplicate(&step, sizeof step));
    return step;
}

// Gives each table that `step` reaches its place in the program, and makes steps refer to those.
static void place(struct vb_builder *builder, struct vb_step *step, int64_t *bytes)
{
    if (step->body == VB_BODY_RUN)
        return;
    struct vb_table *table = &builder->tables[step->table];
    if (!table->placed_at) {
        if (step->body == VB_BODY_BLOCKS)
            vb_table_cut_into_units(table);
        table->placed_at = *bytes;
        *bytes += table->bytes;
        for (int64_t i = 0; step->body == VB_BODY_STEPS && i < step->length; i++)
            place(builder, (struct vb_step *)table->entries + i, bytes);
    }
    step->table = table->placed_at;
    if (table->units) {
        step->body = VB_BODY_UNITS;
        step->length = table->units;
    }
}

// Lays the program out in one piece, and frees the builder.
static struct vb_program *assemble(struct vb_builder *builder, struct vb_program header)
{
    header.bytes = sizeof header;
    place(builder, &header.root, &header.bytes);
    struct vb_program *program = vb_alloc(header.bytes);
    *program = header;
    for (int64_t i = 0; i < builder->table_count; i++) {
        const struct vb_table *table = &builder->tables[i];
        if (table->placed_at)
            memcpy((char *)program + table->placed_at, table->entries, table->bytes);
        free(table->entries);
    }
    free(builder->tables);
    return program;
}

static VB_COLD struct vb_program *compile(const struct vb_type *type, enum vb_form form)
{
    struct compiler compiler = {.form = form};
    struct vb_step one = compile_copies(&compiler, type, 1);
    int64_t most_copies = INT64_MAX / vb_max(type->size, 1);
    struct vb_program header = {
        .size = type->size,
        .extent = type->extent,
        .true_lb = type->true_lb,
        .true_extent = type->true_extent,
        .blocks = vb_max(vb_step_runs(&compiler.builder, &one), 1),
        .root = vb_step_repeat(&compiler.builder, one, most_copies, type->extent),
    };
    vb_map_free_values(&compiler.compiled);
    return assemble(&compiler.builder, header);
}

const struct vb_program *vb_type_program(struct vb_type *type, enum vb_form form)
{
    struct vb_program *first = type->programs[form];
    if (vb_likely(first))
        return first;
    struct vb_program *ours = compile(type, form);
    if (atomic_compare_exchange_strong(&type->programs[form], &first, ours))
        return ours;
    free(ours);
    return first;
}
