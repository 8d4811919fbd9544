// Random nested types against their type maps: bounds, packing in pieces from any byte, lists,
// programs that were copied elsewhere, copies between layouts and reductions, at each SIMD level.
//
// build: unit model.c
// run: on=host
#include "core/endpoint.h"
#include "dt/construct.h"
#include "dt/external.h"
#include "dt/op.h"
#include "dt/simd.h"
#include "model.h"

static struct rng rng;

static struct vb_type *realise(const struct model *model)
{
    if (model->combiner == MPI_COMBINER_NAMED)
        return vb_type_of(model->named);
    struct vb_type *children[MODEL_MAX_CHILDREN], *type;
    for (int i = 0; i < model->child_count; i++)
        children[i] = realise(model->children[i]);
    struct vb_arguments arguments = {model->combiner,          true,
                                     model->value_count,       model->child_count,
                                     (int64_t *)model->values, children};
    CHECK_EQ(vb_type_create(&arguments, &type), MPI_SUCCESS);
    for (int i = 0; i < model->child_count; i++)
        vb_type_release(children[i]);
    return type;
}

struct specimen {
    struct model *model;
    struct vb_type *type;
    int64_t count;
    struct layout layout;
};

static struct specimen draw(MPI_Datatype only)
{
    struct model_rules rules = {.depth = (int)rng_between(&rng, 1, 4), .only = only};
    struct specimen sample = {.model = model_draw(&rng, rules)};
    sample.type = realise(sample.model);
    sample.count = rng_one_in(&rng, 30) ? 0 : model_count(sample.model, rng_size(&rng, 30000));
    sample.layout = layout_new(sample.model, sample.count, rng_next(&rng));
    vb_type_commit(sample.type);
    return sample;
}

static void discard(struct specimen sample)
{
    vb_type_release(sample.type);
    layout_free(sample.layout);
    model_free(sample.model);
}

static struct vb_cursor cursor_of(const struct specimen *sample)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, sample->layout.origin, sample->count, sample->type);
    CHECK_EQ(cursor.size, sample->layout.size);
    return cursor;
}

static void check_measures(const struct model *model, const struct vb_type *type)
{
    CHECK_EQ(type->size, model->size);
    CHECK_EQ(type->lb, model->lb);
    CHECK_EQ(type->extent, model_extent(model));
    CHECK_EQ(type->true_lb, model->true_lb);
    CHECK_EQ(type->true_extent, model->true_ub - model->true_lb);
    CHECK_EQ(type->elements, model->entry_count);
    bool contiguous = true, ascending = true;
    for (int64_t i = 0, bytes = 2 * model->size; i < model->entry_count; i++) {
        const struct entry *entry = &model->entries[i];
        contiguous &= i == 0 || entry->offset == entry[-1].offset + entry[-1].size;
        ascending &= i == 0 || entry->offset >= entry[-1].offset + entry[-1].size;
        CHECK_EQ(vb_type_elements_in(type, bytes), 2 * model->entry_count + i);
        CHECK_EQ(vb_type_bytes_in(type, 2 * model->entry_count + i), bytes);
        if (entry->size > 1)
            CHECK_EQ(vb_type_elements_in(type, bytes + 1), MPI_UNDEFINED);
        bytes += entry->size;
    }
    CHECK_EQ(type->contiguous, contiguous);
    CHECK_EQ(type->ascending, ascending);
}

static void check_span(const struct layout *layout, const struct vb_cursor *cursor)
{
    int64_t low = INT64_MAX, high = 0;
    for (int64_t i = 0; i < layout->size; i++) {
        low = vb_min(low, layout->places[i]);
        high = vb_max(high, layout->places[i] + 1);
    }
    struct vb_span span = vb_cursor_span(cursor);
    CHECK_EQ(span.bytes, layout->size ? high - low : 0);
    if (layout->size)
        CHECK_EQ(vb_displace(cursor->base, span.offset), layout->memory + low);
}

static int64_t draw_piece(const struct vb_cursor *cursor)
{
    int64_t left = vb_cursor_remaining(cursor);
    return rng_one_in(&rng, 6) ? left : rng_size(&rng, left);
}

static void check_pack(const struct layout *layout, struct vb_cursor cursor)
{
    enum { GUARD = 64 };
    char *expected = layout_packed(layout),
         *packed = aligned_alloc(VB_CACHE_LINE, vb_round_up(layout->size + GUARD, VB_CACHE_LINE));
    for (int round = 0; round < 6; round++) {
        int64_t first = round ? rng_between(&rng, 0, layout->size) : 0;
        vb_cursor_seek(&cursor, first);
        int64_t bytes = round ? draw_piece(&cursor) : layout->size;
        pattern_fill(packed + bytes, GUARD, round);
        vb_cursor_pack_shared(&cursor, packed, bytes, rng_below(&rng, VB_STORE_PAST_CACHE + 1));
        CHECK_EQ(cursor.position, first + bytes);
        CHECK_BYTES(packed, expected + first, bytes);
        CHECK_PATTERN(packed + bytes, GUARD, round);
    }
    free(packed);
    free(expected);
}

static void check_unpack(const struct layout *layout, struct vb_cursor cursor)
{
    cursor.size = rng_one_in(&rng, 2) ? layout->size : rng_between(&rng, 0, layout->size);
    char *packed = test_alloc(cursor.size);
    pattern_fill(packed, cursor.size, rng_next(&rng));
    char *expected = layout_after(layout, packed, cursor.size);
    while (vb_cursor_remaining(&cursor))
        vb_cursor_unpack(&cursor, packed + cursor.position, draw_piece(&cursor));
    CHECK_BYTES(layout->memory, expected, layout->memory_size);
    free(packed);
    free(expected);
}

static void check_lists(const struct layout *layout, struct vb_cursor cursor)
{
    struct iovec list[32];
    while (vb_cursor_remaining(&cursor)) {
        int64_t at = cursor.position, most = draw_piece(&cursor), end = at + most;
        int capacity = (int)rng_between(&rng, 1, LENGTH(list));
        int length = vb_cursor_list(&cursor, list, capacity, most);
        CHECK_LE(length, capacity);
        for (int i = 0; i < length; i++) {
            CHECK_GT(list[i].iov_len, 0);
            for (size_t byte = 0; byte < list[i].iov_len; byte++)
                CHECK_EQ((char *)list[i].iov_base + byte, layout->memory + layout->places[at++]);
            CHECK(at == end || layout->places[at] != layout->places[at - 1] + 1);
        }
        CHECK_EQ(cursor.position, at);
        CHECK(at == end || (at < end && length == capacity));
    }
}

struct typed_walk {
    const struct model *model;
    int64_t entry;
};

static bool check_typed_run(void *context, VB_UNUSED char *run, int64_t bytes, uint8_t element)
{
    struct typed_walk *walk = context;
    while (bytes > 0) {
        const struct entry *entry = &walk->model->entries[walk->entry++ % walk->model->entry_count];
        CHECK_EQ(element, VB_ELEMENT_ID(entry->basic));
        bytes -= entry->size;
    }
    CHECK_EQ(bytes, 0);
    return true;
}

// As a peer would run them: from a copy, at another address.
static void check_programs(const struct specimen *sample)
{
    for (enum vb_form form = VB_MERGED; form <= VB_TYPED; form++) {
        const struct vb_program *program = vb_type_program(sample->type, form);
        struct vb_program *copy = memcpy(test_alloc(program->bytes), program, program->bytes);
        struct vb_cursor cursor;
        vb_cursor_init_program(&cursor, sample->layout.origin, sample->layout.size, copy);
        check_span(&sample->layout, &cursor);
        check_pack(&sample->layout, cursor);
        if (form == VB_TYPED)
            vb_cursor_visit(&cursor, cursor.size, check_typed_run,
                            &(struct typed_walk){sample->model, 0});
        CHECK_EQ(cursor.position, form == VB_TYPED ? cursor.size : 0);
        free(copy);
    }
}

static void check_copy(const struct specimen *to)
{
    struct specimen from = draw(0);
    char *packed = layout_packed(&from.layout);
    char *expected = layout_after(&to->layout, packed, vb_min(from.layout.size, to->layout.size));
    CHECK_EQ(
        vb_copy(to->layout.origin, to->count, to->type, from.layout.origin, from.count, from.type),
        from.layout.size > to->layout.size ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_BYTES(to->layout.memory, expected, to->layout.memory_size);
    free(packed);
    free(expected);
    discard(from);
}

// The kernels have a test of their own; this one is about where they are applied.
static void check_reductions(MPI_Datatype element, const struct vb_op *op)
{
    struct specimen out = draw(element);
    struct layout *layout = &out.layout, a = layout_new(out.model, out.count, 1),
                  b = layout_new(out.model, out.count, 2);
    int64_t element_size = vb_type_of(element)->size, elements = a.size / element_size;
    vb_kernel *kernel = vb_op_kernel(op, VB_ELEMENT_ID(element));
    char *left = layout_packed(&a), *result = layout_packed(&b);
    CHECK_EQ(vb_op_check(op, out.type), MPI_SUCCESS);
    for (int round = 0; round < 2 && !a.overlaps; round++) {
        kernel(left, result, result, elements);
        char *expected = layout_after(layout, result, a.size);
        struct vb_cursor cursor = cursor_of(&out);
        if (round == 0)
            vb_op_combine(op, a.origin, b.origin, layout->origin, out.count, out.type);
        while (round == 1 && vb_cursor_remaining(&cursor))
            vb_op_accumulate(op, out.type->element, &cursor, left + cursor.position,
                             draw_piece(&cursor) / element_size * element_size);
        CHECK_BYTES(layout->memory, expected, layout->memory_size);
        free(expected);
    }
    free(left);
    free(result);
    layout_free(a);
    layout_free(b);
    discard(out);
}

static void subtract(VB_UNUSED vb_any_function *function, const void *in, void *inout,
                     int64_t count, VB_UNUSED struct vb_type *type)
{
    for (int64_t at = 1; at < 2 * count; at += 2)
        ((int *)inout)[at] = ((const int *)in)[at] - ((int *)inout)[at];
}

// Whichever buffer takes the result, an operation that does not commute keeps its order.
static void check_users_operation(void)
{
    struct vb_op *op = vb_op_create(subtract, abort, false);
    struct vb_type *second, *odd;
    CHECK_EQ(VB_TYPE_CREATE(&second, MPI_COMBINER_INDEXED, true, vb_type_of(MPI_INT), 1, 1, 1), 0);
    CHECK_EQ(VB_TYPE_CREATE(&odd, MPI_COMBINER_RESIZED, true, second, 0, 8), 0);
    for (int out = 0; out < 3; out++) {
        int buffers[3][4] = {{0, 10, 0, 20}, {1, 3, 1, 5}, {2, 0, 2, 0}};
        int expected[] = {out, 7, out, 15};
        vb_op_combine(op, buffers[0], buffers[1], buffers[out], 2, odd);
        for (int at = 0; at < 4; at++)
            CHECK_EQ(buffers[out][at], expected[at]);
        CHECK(out == 1 || buffers[1][1] == 3);
    }
    vb_type_release(odd);
    vb_type_release(second);
    vb_op_release(op);
}

int main(void)
{
    static const MPI_Datatype summed[] = {MPI_CHAR, MPI_INT, MPI_INT64_T};
    static const MPI_Datatype located[] = {MPI_2INT, MPI_SHORT_INT, MPI_DOUBLE_INT};
    vb_lock();
    check_users_operation();
    for (int64_t round = 0; round < quick_or_full(10000, 200000); round++) {
        test_case("round %lld", (long long)round);
        rng = rng_stream(round);
        vb_simd_allowed = round % VB_SIMD_LEVELS;
        struct specimen sample = draw(0);
        struct vb_cursor cursor = cursor_of(&sample);
        check_measures(sample.model, sample.type);
        check_span(&sample.layout, &cursor);
        check_pack(&sample.layout, cursor);
        check_lists(&sample.layout, cursor);
        check_programs(&sample);
        if (!sample.layout.overlaps) {
            check_unpack(&sample.layout, cursor);
            check_copy(&sample);
        }
        discard(sample);
        if (rng_one_in(&rng, 2))
            check_reductions(summed[rng_below(&rng, 3)], vb_op_of(MPI_SUM));
        else
            check_reductions(located[rng_below(&rng, 3)], vb_op_of(MPI_MAXLOC));
    }
    return 0;
}
