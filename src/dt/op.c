#include "core/endpoint.h"
#include "dt/arithmetic.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/pool.h"
#include <limits.h>

#define STAGE_BYTES 4096
#define LONG_RUN 256    // Runs this long are reduced where they lie; shorter ones are packed first.
#define ALIGN_FROM 2048 // Bytes from which it pays to align the stores to cache lines.

#define GROUP(name) (1U << VB_GROUP_##name)
#define INTEGERS (GROUP(C_INTEGER) | GROUP(FORTRAN_INTEGER) | GROUP(BYTE))
#define ORDERED (INTEGERS | GROUP(FLOATING))

// Each predefined operation, with the groups of elements that it computes on. The standard gives
// bytes and Fortran's integers fewer, but programs rely on what other libraries allow.
// clang-format off
#define OPERATIONS(X) \
    X(SUM, ORDERED | GROUP(COMPLEX)) \
    X(PROD, ORDERED | GROUP(COMPLEX)) \
    X(MIN, ORDERED) \
    X(MAX, ORDERED) \
    X(BAND, INTEGERS) \
    X(BOR, INTEGERS) \
    X(BXOR, INTEGERS) \
    X(LAND, INTEGERS | GROUP(LOGICAL)) \
    X(LOR, INTEGERS | GROUP(LOGICAL)) \
    X(LXOR, INTEGERS | GROUP(LOGICAL)) \
    X(MINLOC, GROUP(PAIR)) \
    X(MAXLOC, GROUP(PAIR)) \
    X(REPLACE, 0) \
    X(NO_OP, 0)

#define OBJECT(op, groups) \
    [VB_OP_##op - VB_OP_NULL] = {VB_OBJECT_PREDEFINED(VB_KIND_OP, VB_OP_##op), .id = VB_OP_##op, \
                                 .commutative = (groups) != 0, .name = "MPI_" #op},
#define GROUPS(op, groups) [VB_OP_##op] = (groups),
// clang-format on

struct vb_op vb_predefined_ops[VB_OP_IDS] = {OPERATIONS(OBJECT)};
static const uint8_t groups_of[VB_OP_NULL + VB_OP_IDS] = {OPERATIONS(GROUPS)};

static struct vb_pool pool;

struct vb_op *vb_op_create(vb_op_adapter *adapter, vb_any_function *function, bool commutative)
{
    struct vb_op *op = vb_pool_get(&pool, sizeof(struct vb_op));
    *op = (struct vb_op){.commutative = commutative,
                         .name = "a user's operation",
                         .adapter = adapter,
                         .function = function};
    vb_object_init(&op->object, VB_KIND_OP);
    return op;
}

void vb_op_retain(struct vb_op *op)
{
    if (!op->function)
        return;
    vb_lock_process();
    vb_object_retain(&op->object);
}

void vb_op_release(struct vb_op *op)
{
    if (!op->function)
        return;
    vb_lock_process();
    if (vb_object_release(&op->object)) {
        vb_object_retire(&op->object);
        vb_pool_put(&pool, op);
    }
}

vb_kernel *const *_Atomic vb_op_kernels[VB_OP_NULL + VB_OP_IDS][VB_ELEMENT_IDS];

vb_kernel *const *vb_op_look_up_kernels(const struct vb_op *op, uint8_t element)
{
    static vb_kernel *const none[VB_SIMD_LEVELS];
    bool allowed = groups_of[op->id] >> vb_elements[element].group & 1;
    vb_kernel *const *kernels = allowed ? vb_arithmetic_kernels(op->id, element) : none;
    vb_op_kernels[op->id][element] = kernels;
    return kernels;
}

static bool only_moves(const struct vb_op *op)
{
    return op->id == VB_OP_REPLACE || op->id == VB_OP_NO_OP;
}

static VB_COLD int refuse(const struct vb_op *op, const struct vb_type *type)
{
    if (type->element == VB_ELEMENT_MIXED)
        return vb_fail(MPI_ERR_OP,
                       "%s needs a datatype made of one predefined type, and this has several. "
                       "Reduce each kind apart.",
                       op->name);
    return vb_fail(MPI_ERR_OP, "%s is not defined on %s. Use another operation or datatype.",
                   op->name, vb_elements[type->element].name);
}

int vb_op_check(const struct vb_op *op, const struct vb_type *type)
{
    if (vb_likely(vb_op_kernel(op, type->element)) || vb_op_is_user(op))
        return MPI_SUCCESS;
    if (only_moves(op))
        return vb_fail(MPI_ERR_OP, "%s is only for one-sided accumulates, not for reductions.",
                       op->name);
    return type->size == 0 ? MPI_SUCCESS : refuse(op, type);
}

int vb_op_check_accumulate(const struct vb_op *op, const struct vb_type *type)
{
    if (vb_op_is_user(op))
        return vb_fail(MPI_ERR_OP, "a one-sided accumulate takes only predefined operations.");
    if (vb_likely(vb_op_kernel(op, type->element)) || type->size == 0 ||
        (only_moves(op) && type->element != VB_ELEMENT_MIXED))
        return MPI_SUCCESS;
    return refuse(op, type);
}

// A kernel and the size of its elements.
struct arithmetic {
    vb_kernel *kernel;
    int64_t size;
};

static struct arithmetic arithmetic_of(const struct vb_op *op, uint8_t element)
{
    return (struct arithmetic){vb_arithmetic_kernel(op->id, element),
                               vb_element_types[element].size};
}

static void compute(struct arithmetic with, const char *a, const char *b, char *out, int64_t count)
{
    if (count * with.size >= ALIGN_FROM) {
        int64_t head = (int64_t)(-(uintptr_t)out % VB_CACHE_LINE) / with.size;
        with.kernel(a, b, out, head);
        a += head * with.size;
        b += head * with.size;
        out += head * with.size;
        count -= head;
    }
    with.kernel(a, b, out, count);
}

// The next `bytes` of a cursor as packed data: where they lie, or copied to `stage`.
static const char *take(struct vb_cursor *cursor, char *stage, int64_t bytes)
{
    if (vb_cursor_is_plain(cursor)) {
        cursor->position += bytes;
        return vb_displace(cursor->base, cursor->position - bytes);
    }
    vb_cursor_pack(cursor, stage, bytes);
    return stage;
}

static void compute_staged(struct arithmetic with, struct vb_cursor a, struct vb_cursor b,
                           struct vb_cursor out, int64_t bytes)
{
    _Alignas(VB_CACHE_LINE) char left[STAGE_BYTES], right[STAGE_BYTES];
    int64_t most = STAGE_BYTES / with.size * with.size;
    for (int64_t piece; bytes > 0; bytes -= piece) {
        piece = vb_min(bytes, most);
        with.kernel(take(&a, left, piece), take(&b, right, piece), right, piece / with.size);
        vb_cursor_unpack(&out, right, piece);
    }
}

// Over runs of `out`. An input lies a fixed distance from the output, unless it is packed.
struct in_place {
    struct arithmetic with;
    const char *packed_a;
    int64_t to_a, to_b;
};

static bool compute_run(void *context, char *run, int64_t bytes, VB_UNUSED uint8_t element)
{
    struct in_place *job = context;
    compute(job->with, job->packed_a ? job->packed_a : vb_displace(run, job->to_a),
            vb_displace(run, job->to_b), run, bytes / job->with.size);
    if (job->packed_a)
        job->packed_a += bytes;
    return true;
}

static void call_user(const struct vb_op *op, const void *in, void *inout, int64_t count,
                      struct vb_type *type)
{
    vb_op_adapter *adapter = op->adapter;
    vb_any_function *function = op->function;
    int64_t extent = type->extent;
    vb_endpoint_set own = vb_unlock();
    for (int64_t done = 0; done < count; done += INT_MAX)
        adapter(function, vb_displace(in, done * extent), vb_displace(inout, done * extent),
                vb_min(count - done, INT_MAX), type);
    vb_lock_some(own);
}

static char *buffer_of(const struct vb_cursor *cursor, const struct vb_type *type)
{
    return vb_displace(cursor->base, vb_cursor_is_dense(cursor) ? -type->true_lb : 0);
}

static void combine_by_user(const struct vb_op *op, const void *a, const void *b, void *out,
                            int64_t count, struct vb_type *type, bool on_host)
{
    if (on_host && (out != a || out == b)) {
        vb_copy(out, count, type, b, count, type);
        call_user(op, a, out, count, type);
    } else if (on_host && op->commutative) {
        call_user(op, b, out, count, type);
    } else {
        void *left = NULL, *right;
        char *result = vb_copy_to_host(b, count, type, &right);
        call_user(op, on_host ? a : vb_copy_to_host(a, count, type, &left), result, count, type);
        vb_copy(out, count, type, result, count, type);
        free(left);
        free(right);
    }
}

// out = a op b over the next `bytes`, for all data that is not plain. Other memory than the host's
// is staged. The three have one layout, except that `a` may be packed for a predefined operation.
static void reduce(const struct vb_op *op, struct vb_type *type, const struct vb_cursor *a,
                   const struct vb_cursor *b, struct vb_cursor out, int64_t bytes)
{
    bool on_host = !a->memory && !b->memory && !out.memory;
    if (vb_op_is_user(op)) {
        combine_by_user(op, buffer_of(a, type), buffer_of(b, type), buffer_of(&out, type),
                        bytes / type->size, type, on_host);
        return;
    }
    struct arithmetic with = arithmetic_of(op, type->element);
    // A hole within a pair ends a run in the middle of an element.
    if (on_host && vb_element_types[type->element].contiguous &&
        vb_cursor_block_size(&out) >= LONG_RUN)
        vb_cursor_visit(&out, bytes, compute_run,
                        &(struct in_place){with, vb_cursor_is_dense(a) ? a->base : NULL,
                                           (intptr_t)a->base - (intptr_t)out.base,
                                           (intptr_t)b->base - (intptr_t)out.base});
    else
        compute_staged(with, *a, *b, out, bytes);
}

static VB_NOINLINE void reduce_buffers(const struct vb_op *op, const void *a, const void *b,
                                       void *out, int64_t count, struct vb_type *type)
{
    struct vb_cursor left, right, result;
    vb_cursor_init(&left, a, count, type);
    vb_cursor_init(&right, b, count, type);
    vb_cursor_init(&result, out, count, type);
    if (result.size)
        reduce(op, type, &left, &right, result, result.size);
}

void vb_op_combine(const struct vb_op *op, const void *a, const void *b, void *out, int64_t count,
                   struct vb_type *type)
{
    if (vb_unlikely(vb_op_is_user(op) && !vb_device_memory)) {
        combine_by_user(op, a, b, out, count, type, true);
    } else if (vb_unlikely(vb_device_memory || type->size == 0 || !vb_type_is_run(type, count))) {
        reduce_buffers(op, a, b, out, count, type);
    } else {
        int64_t at = type->true_lb, each = type->elements >> !!vb_elements[type->element].index;
        compute(arithmetic_of(op, type->element), vb_displace(a, at), vb_displace(b, at),
                vb_displace(out, at), count * each);
    }
}

void vb_op_accumulate(const struct vb_op *op, uint8_t element, struct vb_cursor *target,
                      const void *packed, int64_t bytes)
{
    if (op->id == VB_OP_REPLACE) {
        vb_cursor_unpack(target, packed, bytes);
        return;
    }
    if (op->id != VB_OP_NO_OP && bytes > 0) {
        struct arithmetic with = arithmetic_of(op, element);
        char *run = vb_cursor_address(target);
        if (vb_cursor_is_plain(target))
            compute(with, packed, run, run, bytes / with.size);
        else
            reduce(op, &vb_element_types[element], &(struct vb_cursor){.base = (char *)packed},
                   target, *target, bytes);
    }
    target->position += bytes;
}
