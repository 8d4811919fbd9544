// Every predefined operation on every predefined type: the right values where it is allowed,
// and MPI_ERR_OP elsewhere. Then users' operations.
//
// run: on=host
// run: on=host VERBATIM_DATATYPE_SIMD=avx2
// run: on=host VERBATIM_DATATYPE_SIMD=portable
#include "support/mpi_check.h"
#include "support/random.h"
#include <complex.h>
#include <limits.h>

#define MOST 700

static struct rng rng;

static const MPI_Op operations[] = {MPI_SUM,    MPI_PROD,   MPI_MIN,     MPI_MAX,  MPI_BAND,
                                    MPI_BOR,    MPI_BXOR,   MPI_LAND,    MPI_LOR,  MPI_LXOR,
                                    MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP};

// Sets of operations, as bits by their place above.
enum { ARITHMETIC = 0x3, ORDER = 0xc, BITWISE = 0x70, LOGIC = 0x380, LOCATION = 0xc00 };

#if defined(__x86_64__)
typedef __float128 quad;
#else
typedef long double quad;
#endif

// Each draws one element into `a` and `b`, and works out `result`.
typedef void reference(MPI_Op op, size_t size, char *a, char *b, char *result);

static __int128 draw_integer(size_t size, bool is_signed)
{
    unsigned __int128 bits = (unsigned __int128)rng_next(&rng) << 64 | rng_next(&rng);
    int shift = 128 - 8 * (int)size;
    bits = rng_one_in(&rng, 3) ? 0 : rng_one_in(&rng, 4) ? bits << 127 : bits;
    return is_signed ? (__int128)bits >> shift : (__int128)(bits >> shift);
}

static void integers(MPI_Op op, size_t size, char *a, char *b, char *result, bool is_signed)
{
    __int128 x = draw_integer(size, is_signed), y = draw_integer(size, is_signed);
    __int128 results[] = {(__int128)((unsigned __int128)x + y),
                          (__int128)((unsigned __int128)x * y),
                          x < y ? x : y,
                          x > y ? x : y,
                          x & y,
                          x | y,
                          x ^ y,
                          x && y,
                          x || y,
                          !x != !y};
    memcpy(a, &x, size);
    memcpy(b, &y, size);
    for (size_t at = 0; at < LENGTH(results); at++)
        if (op == operations[at])
            memcpy(result, &results[at], size);
}

static void signeds(MPI_Op op, size_t size, char *a, char *b, char *result)
{
    integers(op, size, a, b, result, true);
}

static void unsigneds(MPI_Op op, size_t size, char *a, char *b, char *result)
{
    integers(op, size, a, b, result, false);
}

// Small multiples of a half, so that every result is exact in every format.
static double draw_real(void)
{
    return (double)rng_between(&rng, -8, 8) / 2 + 0.25;
}

// x87 leaves the last 6 bytes of a long double as they were, so those are not compared.
#define STORE(T, place, value) memcpy(place, &(T){(T)(value)}, sizeof(T))

#define FLOATING(name, T)                                                                          \
    static void name##s(MPI_Op op, size_t size, char *a, char *b, char *result)                    \
    {                                                                                              \
        bool two = size > sizeof(T);                                                               \
        double complex x = draw_real() + (two ? draw_real() * I : 0);                              \
        double complex y = draw_real() + (two ? draw_real() * I : 0);                              \
        double complex z = op == MPI_SUM                              ? x + y                      \
                           : op == MPI_PROD                           ? x * y                      \
                           : (op == MPI_MIN) == (creal(x) < creal(y)) ? x                          \
                                                                      : y;                         \
        for (size_t part = 0; part < size; part += sizeof(T)) {                                    \
            STORE(T, a + part, part ? cimag(x) : creal(x));                                        \
            STORE(T, b + part, part ? cimag(y) : creal(y));                                        \
            STORE(T, result + part, part ? cimag(z) : creal(z));                                   \
        }                                                                                          \
    }

FLOATING(float, float)
FLOATING(double, double)
FLOATING(long_double, long double)
FLOATING(quad, quad)
#if defined(__FLT16_MANT_DIG__)
FLOATING(half, _Float16)
#endif

#define PAIR(name, V, I)                                                                           \
    static void name(MPI_Op op, size_t size, char *a, char *b, char *result)                       \
    {                                                                                              \
        struct pair {                                                                              \
            V value;                                                                               \
            I index;                                                                               \
        };                                                                                         \
        int64_t x = rng_between(&rng, -2, 2), i = rng_between(&rng, -5, 5);                        \
        int64_t y = rng_between(&rng, -2, 2), j = rng_between(&rng, -5, 5);                        \
        bool first = x == y ? i < j : (op == MPI_MINLOC) == (x < y);                               \
        CHECK_EQ(size, sizeof(struct pair));                                                       \
        STORE(V, a, x);                                                                            \
        STORE(V, b, y);                                                                            \
        STORE(V, result, first ? x : y);                                                           \
        STORE(I, a + offsetof(struct pair, index), i);                                             \
        STORE(I, b + offsetof(struct pair, index), j);                                             \
        STORE(I, result + offsetof(struct pair, index), first ? i : j);                            \
    }

PAIR(short_ints, short, int)
PAIR(int_ints, int, int)
PAIR(long_ints, long, int)
PAIR(float_ints, float, int)
PAIR(double_ints, double, int)
PAIR(long_double_ints, long double, int)
PAIR(float_floats, float, float)
PAIR(double_doubles, double, double)

#define WHOLE (ARITHMETIC | ORDER | BITWISE | LOGIC)
#define REAL (ARITHMETIC | ORDER)
#define ROW(type, size, ...)                                                                       \
    {                                                                                              \
        MPI_##type, "MPI_" #type, size, __VA_ARGS__                                                \
    }

static const struct row {
    MPI_Datatype type;
    const char *name;
    size_t extent;
    int allowed;
    reference *draw;
} rows[] = {
    ROW(CHAR, 1, WHOLE, CHAR_MIN ? signeds : unsigneds),
    ROW(SIGNED_CHAR, 1, WHOLE, signeds),
    ROW(UNSIGNED_CHAR, 1, WHOLE, unsigneds),
    ROW(SHORT, 2, WHOLE, signeds),
    ROW(UNSIGNED_SHORT, 2, WHOLE, unsigneds),
    ROW(INT, 4, WHOLE, signeds),
    ROW(UNSIGNED, 4, WHOLE, unsigneds),
    ROW(LONG, 8, WHOLE, signeds),
    ROW(UNSIGNED_LONG, 8, WHOLE, unsigneds),
    ROW(LONG_LONG_INT, 8, WHOLE, signeds),
    ROW(UNSIGNED_LONG_LONG, 8, WHOLE, unsigneds),
    ROW(INT8_T, 1, WHOLE, signeds),
    ROW(UINT8_T, 1, WHOLE, unsigneds),
    ROW(INT16_T, 2, WHOLE, signeds),
    ROW(UINT16_T, 2, WHOLE, unsigneds),
    ROW(INT32_T, 4, WHOLE, signeds),
    ROW(UINT32_T, 4, WHOLE, unsigneds),
    ROW(INT64_T, 8, WHOLE, signeds),
    ROW(UINT64_T, 8, WHOLE, unsigneds),
    ROW(AINT, 8, WHOLE, signeds),
    ROW(COUNT, 8, WHOLE, signeds),
    ROW(OFFSET, 8, WHOLE, signeds),
    ROW(INTEGER, 4, WHOLE, signeds),
    ROW(INTEGER1, 1, WHOLE, signeds),
    ROW(INTEGER2, 2, WHOLE, signeds),
    ROW(INTEGER4, 4, WHOLE, signeds),
    ROW(INTEGER8, 8, WHOLE, signeds),
    ROW(INTEGER16, 16, WHOLE, signeds),
    ROW(BYTE, 1, WHOLE, unsigneds),
    ROW(CHARACTER, 1, WHOLE, unsigneds),
    ROW(C_BOOL, 1, LOGIC, unsigneds),
    ROW(CXX_BOOL, 1, LOGIC, unsigneds),
    ROW(LOGICAL, 4, LOGIC, signeds),
    ROW(LOGICAL1, 1, LOGIC, signeds),
    ROW(LOGICAL2, 2, LOGIC, signeds),
    ROW(LOGICAL4, 4, LOGIC, signeds),
    ROW(LOGICAL8, 8, LOGIC, signeds),
    ROW(LOGICAL16, 16, LOGIC, signeds),
    ROW(FLOAT, 4, REAL, floats),
    ROW(REAL, 4, REAL, floats),
    ROW(REAL4, 4, REAL, floats),
    ROW(DOUBLE, 8, REAL, doubles),
    ROW(DOUBLE_PRECISION, 8, REAL, doubles),
    ROW(REAL8, 8, REAL, doubles),
    ROW(LONG_DOUBLE, 16, REAL, long_doubles),
    ROW(REAL16, 16, REAL, quads),
#if defined(__FLT16_MANT_DIG__)
    ROW(REAL2, 2, REAL, halfs),
    ROW(COMPLEX4, 4, ARITHMETIC, halfs),
#endif
    ROW(C_COMPLEX, 8, ARITHMETIC, floats),
    ROW(CXX_FLOAT_COMPLEX, 8, ARITHMETIC, floats),
    ROW(COMPLEX, 8, ARITHMETIC, floats),
    ROW(COMPLEX8, 8, ARITHMETIC, floats),
    ROW(C_DOUBLE_COMPLEX, 16, ARITHMETIC, doubles),
    ROW(CXX_DOUBLE_COMPLEX, 16, ARITHMETIC, doubles),
    ROW(DOUBLE_COMPLEX, 16, ARITHMETIC, doubles),
    ROW(COMPLEX16, 16, ARITHMETIC, doubles),
    ROW(C_LONG_DOUBLE_COMPLEX, 32, ARITHMETIC, long_doubles),
    ROW(CXX_LONG_DOUBLE_COMPLEX, 32, ARITHMETIC, long_doubles),
    ROW(COMPLEX32, 32, ARITHMETIC, quads),
    ROW(SHORT_INT, 8, LOCATION, short_ints),
    ROW(2INT, 8, LOCATION, int_ints),
    ROW(2INTEGER, 8, LOCATION, int_ints),
    ROW(LONG_INT, 16, LOCATION, long_ints),
    ROW(FLOAT_INT, 8, LOCATION, float_ints),
    ROW(DOUBLE_INT, 16, LOCATION, double_ints),
    ROW(LONG_DOUBLE_INT, 32, LOCATION, long_double_ints),
    ROW(2REAL, 8, LOCATION, float_floats),
    ROW(2DOUBLE_PRECISION, 16, LOCATION, double_doubles),
    ROW(WCHAR, 4, 0, NULL),
    ROW(PACKED, 1, 0, NULL),
};

static void check_values(const struct row *row, MPI_Op op, int count)
{
    enum { ROOM = 32 * MOST + 128 };
    static char in[ROOM], inout[ROOM], expected[ROOM];
    size_t start = rng_below(&rng, 64), end = start + count * row->extent;
    memset(inout, 0x5a, ROOM);
    memset(expected, 0x5a, ROOM);
    for (size_t at = start; at < end; at += row->extent)
        row->draw(op, row->extent, in + at, inout + at, expected + at);
    CHECK_OK(MPI_Reduce_local(in + start, inout + start, count, row->type, op));
    bool x87 =
        __LDBL_MANT_DIG__ == 64 && (row->draw == long_doubles || row->draw == long_double_ints);
    for (size_t at = start; x87 && at < end; at += row->draw == long_doubles ? 16 : 32)
        memcpy(expected + at + 10, inout + at + 10, 6);
    CHECK_BYTES(inout, expected, ROOM);
}

static void check_row(const struct row *row)
{
    char name[MPI_MAX_OBJECT_NAME], a[32] = {0}, b[32] = {0};
    int length;
    MPI_Aint lb, extent;
    CHECK_OK(MPI_Type_get_name(row->type, name, &length));
    CHECK_TEXT(name, row->name);
    CHECK_OK(MPI_Type_get_extent(row->type, &lb, &extent));
    CHECK_EQ(extent, row->extent);
    for (size_t at = 0; at < LENGTH(operations); at++) {
        test_case("%s, operation %zu", row->name, at);
        if (!(row->allowed >> at & 1)) {
            CHECK_CLASS(MPI_Reduce_local(a, b, 1, row->type, operations[at]), MPI_ERR_OP);
            continue;
        }
        for (int round = 0; round < 6; round++)
            check_values(row, operations[at], round ? (int)rng_size(&rng, MOST) : MOST);
    }
}

static MPI_Datatype every_other;

// Appends a decimal digit, which does not commute. It calls MPI, as a user's function may.
static void append_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    int size;
    CHECK_EQ(*type, every_other);
    CHECK_OK(MPI_Type_size(*type, &size));
    for (MPI_Count at = 0; at < 2 * *count; at += 2)
        ((int *)inout)[at] += 10 * ((int *)in)[at];
}

static void append(void *in, void *inout, int *count, MPI_Datatype *type)
{
    append_large(in, inout, &(MPI_Count){*count}, type);
}

static void check_users_operation(bool large)
{
    test_case("a user's operation");
    MPI_Op op;
    int commutes, in[] = {1, -1, 2, -1}, inout[] = {3, -2, 4, -2};
    CHECK_OK(large ? MPI_Op_create_c(append_large, 7, &op) : MPI_Op_create(append, 0, &op));
    CHECK_OK(MPI_Op_commutative(op, &commutes));
    CHECK_EQ(commutes, large);
    CHECK_OK(MPI_Reduce_local(in, inout, 2, every_other, op));
    CHECK_BYTES(inout, ((int[]){13, -2, 24, -2}), sizeof inout);
    CHECK_CLASS(MPI_Reduce_local(inout, inout, 2, every_other, op), MPI_ERR_BUFFER);
    MPI_Op stale = op;
    CHECK_OK(MPI_Op_free(&op));
    CHECK_EQ(op, MPI_OP_NULL);
    CHECK_CLASS(MPI_Op_free(&stale), MPI_ERR_OP);
}

static void check_derived_types(void)
{
    test_case("derived types");
    int in[] = {1, -1, 2, -1}, inout[] = {3, -2, 4, -2};
    CHECK_OK(MPI_Reduce_local(in, inout, 2, every_other, MPI_SUM));
    CHECK_BYTES(inout, ((int[]){4, -2, 6, -2}), sizeof inout);
    MPI_Datatype mixed;
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                                    (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed));
    CHECK_OK(MPI_Type_commit(&mixed));
    CHECK_CLASS(MPI_Reduce_local(in, inout, 1, mixed, MPI_SUM), MPI_ERR_OP);
    CHECK_OK(MPI_Type_free(&mixed));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    rng = rng_stream(0);
    for (size_t at = 0; at < LENGTH(rows); at++)
        check_row(&rows[at]);
    CHECK_OK(MPI_Type_create_resized(MPI_INT, 0, 8, &every_other));
    CHECK_OK(MPI_Type_commit(&every_other));
    check_users_operation(false);
    check_users_operation(true);
    check_derived_types();
    CHECK_CLASS(MPI_Op_free(&(MPI_Op){MPI_SUM}), MPI_ERR_OP);
    CHECK_OK(MPI_Type_free(&every_other));
    return MPI_Finalize();
}
