// Each operation is one expression, which the macros below make into a loop for each format, and
// the compiler into vector code for each level of dt/simd.h.
#include "dt/arithmetic.h"
#include "dt/simd.h"

// An output may be one of the inputs, but never overlaps one in part.
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic", "fp-contract=off")
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// clang-format off
#define SUM(a, b) ((a) + (b))
#define PROD(a, b) (1U * (a) * (b)) // Unsigned, since narrow integers would be promoted to int.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define BAND(a, b) ((a) & (b))
#define BOR(a, b) ((a) | (b))
#define BXOR(a, b) ((a) ^ (b))
#define LAND(a, b) (((a) != 0) & ((b) != 0))
#define LOR(a, b) (((a) | (b)) != 0)
#define LXOR(a, b) (((a) != 0) ^ ((b) != 0))
#define MINLOC(a, b) ((a) < (b))
#define MAXLOC(a, b) ((a) > (b))

#define PARAMETERS (const void *a, const void *b, void *out, int64_t count)

#define LOOP(OP, T, length) \
    typedef T item __attribute__((aligned(1), may_alias)); \
    const item *x = a, *y = b; \
    INDEPENDENT for (int64_t i = 0; i < (length); i++) { \
        T left = x[i], right = y[i]; \
        ((item *)out)[i] = OP(left, right); \
    }

// Vector code for formats that the processor has it for, and one plain loop for the others.
#define VECTOR(name, ...) VB_SIMD_DEFINE(name, PARAMETERS, __VA_ARGS__)
#define SCALAR(name, ...) static void name PARAMETERS { __VA_ARGS__; }
#define VECTOR_VARIANTS VB_SIMD_VARIANTS
#define SCALAR_VARIANTS(name) {name, name, name}

#define COMPLEX_PRODUCT(T) \
    typedef struct __attribute__((packed, may_alias)) { T re, im; } item; \
    for (int64_t i = 0; i < count; i++) { \
        item x = ((const item *)a)[i], y = ((const item *)b)[i]; \
        ((item *)out)[i] = (item){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re}; \
    }

#define LOCATE(BEATS, V, I) \
    typedef struct __attribute__((packed, may_alias)) { V value; I index; } item; \
    for (int64_t i = 0; i < count; i++) { \
        item x = ((const item *)a)[i], y = ((const item *)b)[i]; \
        bool first = BEATS(x.value, y.value) || (x.value == y.value && x.index < y.index); \
        ((item *)out)[i] = first ? x : y; \
    }

// Signed integers wrap like unsigned ones, so only comparisons tell them apart.
#define SIGNLESS(X, ...) \
    X(SUM, __VA_ARGS__) X(PROD, __VA_ARGS__) X(BAND, __VA_ARGS__) X(BOR, __VA_ARGS__) \
    X(BXOR, __VA_ARGS__) X(LAND, __VA_ARGS__) X(LOR, __VA_ARGS__) X(LXOR, __VA_ARGS__)
#define ORDERED(X, ...) X(MIN, __VA_ARGS__) X(MAX, __VA_ARGS__)
#define REAL(X, ...) X(SUM, __VA_ARGS__) X(PROD, __VA_ARGS__) ORDERED(X, __VA_ARGS__)

#define INTEGERS(X) \
    X(VECTOR, I8, int8_t, U8, uint8_t) \
    X(VECTOR, I16, int16_t, U16, uint16_t) \
    X(VECTOR, I32, int32_t, U32, uint32_t) \
    X(VECTOR, I64, int64_t, U64, uint64_t)

#if defined(__FLT16_MANT_DIG__)
#define HALF(X) X(SCALAR, F16, _Float16)
#else
#define HALF(X)
#endif

#define FLOATS(X) \
    HALF(X) X(VECTOR, F32, float) X(VECTOR, F64, double) X(SCALAR, F128, vb_quad) \
    X(SCALAR, LONG_DOUBLE, long double)

// By the format of the value, and whether the index is an integer or has that format too.
#define PAIRS(X) \
    X(PAIR, I16, int16_t, int32_t) X(PAIR, I32, int32_t, int32_t) X(PAIR, I64, int64_t, int32_t) \
    X(PAIR, F32, float, int32_t) X(PAIR, F64, double, int32_t) \
    X(PAIR, LONG_DOUBLE, long double, int32_t) \
    X(REAL_PAIR, F32, float, float) X(REAL_PAIR, F64, double, double)

#define DEFINE(OP, KIND, format, T) KIND(OP##_##format, LOOP(OP, T, count))
#define DEFINE_INTEGER(KIND, signed_format, S, unsigned_format, U) \
    SIGNLESS(DEFINE, KIND, unsigned_format, U) \
    ORDERED(DEFINE, KIND, unsigned_format, U) \
    ORDERED(DEFINE, KIND, signed_format, S)
// A complex product stays scalar: fused multiply-adds would make it differ between processors.
#define DEFINE_FLOAT(KIND, format, T) \
    REAL(DEFINE, KIND, format, T) \
    KIND(complex_sum_##format, LOOP(SUM, T, 2 * count)) \
    SCALAR(complex_product_##format, COMPLEX_PRODUCT(T))
#define DEFINE_PAIR(kind, format, V, I) \
    SCALAR(minloc_##kind##_##format, LOCATE(MINLOC, V, I)) \
    SCALAR(maxloc_##kind##_##format, LOCATE(MAXLOC, V, I))

INTEGERS(DEFINE_INTEGER)
SIGNLESS(DEFINE, SCALAR, I128, unsigned __int128)
ORDERED(DEFINE, SCALAR, I128, __int128)
FLOATS(DEFINE_FLOAT)
PAIRS(DEFINE_PAIR)

// Kernels of complex numbers and pairs take rows that no operation has.
enum row {
    ROW_SUM, ROW_PROD, ROW_MIN, ROW_MAX, ROW_BAND, ROW_BOR, ROW_BXOR, ROW_LAND, ROW_LOR, ROW_LXOR,
    ROW_COMPLEX_SUM, ROW_COMPLEX_PROD, ROW_PAIR_MINLOC, ROW_PAIR_MAXLOC, ROW_REAL_PAIR_MINLOC,
    ROW_REAL_PAIR_MAXLOC, ROWS
};

#define LIST(OP, KIND, format, as) [ROW_##OP][VB_##format] = KIND##_VARIANTS(OP##_##as),
#define LIST_INTEGER(KIND, signed_format, S, unsigned_format, U) \
    SIGNLESS(LIST, KIND, unsigned_format, unsigned_format) \
    SIGNLESS(LIST, KIND, signed_format, unsigned_format) \
    ORDERED(LIST, KIND, unsigned_format, unsigned_format) \
    ORDERED(LIST, KIND, signed_format, signed_format)
#define LIST_FLOAT(KIND, format, T) \
    REAL(LIST, KIND, format, format) \
    [ROW_COMPLEX_SUM][VB_##format] = KIND##_VARIANTS(complex_sum_##format), \
    [ROW_COMPLEX_PROD][VB_##format] = SCALAR_VARIANTS(complex_product_##format),
#define LIST_PAIR(kind, format, V, I) \
    [ROW_##kind##_MINLOC][VB_##format] = SCALAR_VARIANTS(minloc_##kind##_##format), \
    [ROW_##kind##_MAXLOC][VB_##format] = SCALAR_VARIANTS(maxloc_##kind##_##format),

static vb_kernel *const kernels[ROWS][VB_FORMATS][VB_SIMD_LEVELS] = {
    INTEGERS(LIST_INTEGER)
    SIGNLESS(LIST, SCALAR, I128, I128)
    ORDERED(LIST, SCALAR, I128, I128)
    FLOATS(LIST_FLOAT)
    PAIRS(LIST_PAIR)
};

static const uint8_t rows[VB_OP_NULL + VB_OP_IDS] = {
    [VB_OP_SUM] = ROW_SUM, [VB_OP_PROD] = ROW_PROD, [VB_OP_MIN] = ROW_MIN, [VB_OP_MAX] = ROW_MAX,
    [VB_OP_BAND] = ROW_BAND, [VB_OP_BOR] = ROW_BOR, [VB_OP_BXOR] = ROW_BXOR,
    [VB_OP_LAND] = ROW_LAND, [VB_OP_LOR] = ROW_LOR, [VB_OP_LXOR] = ROW_LXOR,
    [VB_OP_MINLOC] = ROW_PAIR_MINLOC, [VB_OP_MAXLOC] = ROW_PAIR_MAXLOC,
};
// clang-format on

vb_kernel *const *vb_arithmetic_kernels(enum vb_op_id op, uint8_t element)
{
    const struct vb_element *about = &vb_elements[element];
    int row = rows[op];
    if (vb_unlikely(about->group == VB_GROUP_COMPLEX))
        row += ROW_COMPLEX_SUM - ROW_SUM;
    else if (vb_unlikely(about->index) && vb_elements[about->index].group == VB_GROUP_FLOATING)
        row += ROW_REAL_PAIR_MINLOC - ROW_PAIR_MINLOC;
    return kernels[row][about->format];
}
