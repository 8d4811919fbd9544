#include "dt/type.h"
#include <limits.h>
#include <wchar.h>

#define LONG_FORMAT (sizeof(long) == 8 ? VB_I64 : VB_I32)
#define UNSIGNED_LONG_FORMAT (sizeof(long) == 8 ? VB_U64 : VB_U32)

// Name, id, C type of one part, parts, bytes in external32, group, format. MPI_CHAR and the
// first three count as C integers: the standard allows them less, but programs rely on more.
// clang-format off
#define BASIC_ELEMENTS(X) \
    X(AINT,                    0x01, MPI_Aint,    1,  8, C_INTEGER,       LONG_FORMAT) \
    X(COUNT,                   0x02, MPI_Count,   1,  8, C_INTEGER,       VB_I64) \
    X(OFFSET,                  0x03, MPI_Offset,  1,  8, C_INTEGER,       VB_I64) \
    X(PACKED,                  0x07, char,        1,  1, TEXT,            VB_U8) \
    X(SHORT,                   0x08, short,       1,  2, C_INTEGER,       VB_I16) \
    X(INT,                     0x09, int,         1,  4, C_INTEGER,       VB_I32) \
    X(LONG,                    0x0a, long,        1,  4, C_INTEGER,       LONG_FORMAT) \
    X(LONG_LONG_INT,           0x0b, long long,   1,  8, C_INTEGER,       VB_I64) \
    X(UNSIGNED_SHORT,          0x0c, short,       1,  2, C_INTEGER,       VB_U16) \
    X(UNSIGNED,                0x0d, int,         1,  4, C_INTEGER,       VB_U32) \
    X(UNSIGNED_LONG,           0x0e, long,        1,  4, C_INTEGER,       UNSIGNED_LONG_FORMAT) \
    X(UNSIGNED_LONG_LONG,      0x0f, long long,   1,  8, C_INTEGER,       VB_U64) \
    X(FLOAT,                   0x10, float,       1,  4, FLOATING,        VB_F32) \
    X(C_COMPLEX,               0x12, float,       2,  8, COMPLEX,         VB_F32) \
    X(CXX_FLOAT_COMPLEX,       0x13, float,       2,  8, COMPLEX,         VB_F32) \
    X(DOUBLE,                  0x14, double,      1,  8, FLOATING,        VB_F64) \
    X(C_DOUBLE_COMPLEX,        0x16, double,      2, 16, COMPLEX,         VB_F64) \
    X(CXX_DOUBLE_COMPLEX,      0x17, double,      2, 16, COMPLEX,         VB_F64) \
    X(LOGICAL,                 0x18, int32_t,     1,  4, LOGICAL,         VB_I32) \
    X(INTEGER,                 0x19, int32_t,     1,  4, FORTRAN_INTEGER, VB_I32) \
    X(REAL,                    0x1a, float,       1,  4, FLOATING,        VB_F32) \
    X(COMPLEX,                 0x1b, float,       2,  8, COMPLEX,         VB_F32) \
    X(DOUBLE_PRECISION,        0x1c, double,      1,  8, FLOATING,        VB_F64) \
    X(DOUBLE_COMPLEX,          0x1d, double,      2, 16, COMPLEX,         VB_F64) \
    X(CHARACTER,               0x1e, char,        1,  1, BYTE,            VB_U8) \
    X(LONG_DOUBLE,             0x20, long double, 1, 16, FLOATING,        VB_LONG_DOUBLE) \
    X(C_LONG_DOUBLE_COMPLEX,   0x24, long double, 2, 32, COMPLEX,         VB_LONG_DOUBLE) \
    X(CXX_LONG_DOUBLE_COMPLEX, 0x25, long double, 2, 32, COMPLEX,         VB_LONG_DOUBLE) \
    X(C_BOOL,                  0x38, bool,        1,  1, LOGICAL,         VB_U8) \
    X(CXX_BOOL,                0x39, bool,        1,  1, LOGICAL,         VB_U8) \
    X(WCHAR,                   0x3c, wchar_t,     1,  2, TEXT,            VB_U32) \
    X(INT8_T,                  0x40, int8_t,      1,  1, C_INTEGER,       VB_I8) \
    X(UINT8_T,                 0x41, int8_t,      1,  1, C_INTEGER,       VB_U8) \
    X(CHAR,                    0x43, char,        1,  1, C_INTEGER,       CHAR_MIN ? VB_I8 : VB_U8) \
    X(SIGNED_CHAR,             0x44, char,        1,  1, C_INTEGER,       VB_I8) \
    X(UNSIGNED_CHAR,           0x45, char,        1,  1, C_INTEGER,       VB_U8) \
    X(BYTE,                    0x47, char,        1,  1, BYTE,            VB_U8) \
    X(INT16_T,                 0x48, int16_t,     1,  2, C_INTEGER,       VB_I16) \
    X(UINT16_T,                0x49, int16_t,     1,  2, C_INTEGER,       VB_U16) \
    X(INT32_T,                 0x50, int32_t,     1,  4, C_INTEGER,       VB_I32) \
    X(UINT32_T,                0x51, int32_t,     1,  4, C_INTEGER,       VB_U32) \
    X(INT64_T,                 0x58, int64_t,     1,  8, C_INTEGER,       VB_I64) \
    X(UINT64_T,                0x59, int64_t,     1,  8, C_INTEGER,       VB_U64) \
    X(LOGICAL1,                0xc0, int8_t,      1,  1, LOGICAL,         VB_I8) \
    X(INTEGER1,                0xc1, int8_t,      1,  1, FORTRAN_INTEGER, VB_I8) \
    X(LOGICAL2,                0xc8, int16_t,     1,  2, LOGICAL,         VB_I16) \
    X(INTEGER2,                0xc9, int16_t,     1,  2, FORTRAN_INTEGER, VB_I16) \
    X(REAL2,                   0xca, int16_t,     1,  2, FLOATING,        VB_F16) \
    X(LOGICAL4,                0xd0, int32_t,     1,  4, LOGICAL,         VB_I32) \
    X(INTEGER4,                0xd1, int32_t,     1,  4, FORTRAN_INTEGER, VB_I32) \
    X(REAL4,                   0xd2, float,       1,  4, FLOATING,        VB_F32) \
    X(COMPLEX4,                0xd3, int16_t,     2,  4, COMPLEX,         VB_F16) \
    X(LOGICAL8,                0xd8, int64_t,     1,  8, LOGICAL,         VB_I64) \
    X(INTEGER8,                0xd9, int64_t,     1,  8, FORTRAN_INTEGER, VB_I64) \
    X(REAL8,                   0xda, double,      1,  8, FLOATING,        VB_F64) \
    X(COMPLEX8,                0xdb, float,       2,  8, COMPLEX,         VB_F32) \
    X(LOGICAL16,               0xe0, __int128,    1, 16, LOGICAL,         VB_I128) \
    X(INTEGER16,               0xe1, __int128,    1, 16, FORTRAN_INTEGER, VB_I128) \
    X(REAL16,                  0xe2, __int128,    1, 16, FLOATING,        VB_F128) \
    X(COMPLEX16,               0xe3, double,      2, 16, COMPLEX,         VB_F64) \
    X(COMPLEX32,               0xeb, __int128,    2, 32, COMPLEX,         VB_F128)

// Name, id, then the C type and id of the value and of the index, bytes in external32, format.
#define PAIR_ELEMENTS(X) \
    X(FLOAT_INT,         0x28, float,       0x10, int,     0x09,  8, VB_F32) \
    X(DOUBLE_INT,        0x29, double,      0x14, int,     0x09, 12, VB_F64) \
    X(LONG_INT,          0x2a, long,        0x0a, int,     0x09,  8, LONG_FORMAT) \
    X(2INT,              0x2b, int,         0x09, int,     0x09,  8, VB_I32) \
    X(SHORT_INT,         0x2c, short,       0x08, int,     0x09,  6, VB_I16) \
    X(LONG_DOUBLE_INT,   0x2d, long double, 0x20, int,     0x09, 20, VB_LONG_DOUBLE) \
    X(2REAL,             0x30, float,       0x1a, float,   0x1a,  8, VB_F32) \
    X(2DOUBLE_PRECISION, 0x31, double,      0x1c, double,  0x1c, 16, VB_F64) \
    X(2INTEGER,          0x32, int32_t,     0x19, int32_t, 0x19,  8, VB_I32)

#define PAIR(V, I) struct { V value; I index; }
#define INDEX_OFFSET(V, I) (sizeof(V) > _Alignof(I) ? sizeof(V) : _Alignof(I))

#define DESCRIBE_BASIC(name, id, T, parts, external, group, format) \
    [id] = {"MPI_" #name, VB_GROUP_##group, format, external, 0, 0, 0, \
            sizeof(T) == 8 && (VB_GROUP_##group == VB_GROUP_C_INTEGER || \
                               VB_GROUP_##group == VB_GROUP_FORTRAN_INTEGER)},
#define DESCRIBE_PAIR(name, id, V, value, I, index, external, format) \
    [id] = {"MPI_" #name, VB_GROUP_PAIR, format, external, value, index, INDEX_OFFSET(V, I), \
            false},

#define TYPE(id, ...) \
    [id] = {VB_OBJECT_PREDEFINED(VB_KIND_TYPE, VB_ELEMENT_HANDLES + (id)), .committed = true, \
            .ascending = true, __VA_ARGS__},
#define BASIC_TYPE(name, id, T, parts, ...) \
    TYPE(id, .dense = true, .contiguous = true, .element = (id), .alignment = _Alignof(T), \
         .size = sizeof(T[parts]), .extent = sizeof(T[parts]), .true_extent = sizeof(T[parts]), \
         .elements = 1)
#define PAIR_TYPE(name, id, V, value, I, ...) \
    TYPE(id, .dense = sizeof(PAIR(V, I)) == sizeof(V) + sizeof(I), \
         .contiguous = INDEX_OFFSET(V, I) == sizeof(V), .element = (id), \
         .alignment = _Alignof(PAIR(V, I)), .size = sizeof(V) + sizeof(I), \
         .extent = sizeof(PAIR(V, I)), .true_extent = INDEX_OFFSET(V, I) + sizeof(I), .elements = 2)

const struct vb_element vb_elements[VB_ELEMENT_IDS] = {
    BASIC_ELEMENTS(DESCRIBE_BASIC)
    PAIR_ELEMENTS(DESCRIBE_PAIR)
    [VB_ELEMENT_LB] = {.name = "MPI_LB"},
    [VB_ELEMENT_UB] = {.name = "MPI_UB"},
};

struct vb_type vb_element_types[VB_ELEMENT_IDS] = {
    BASIC_ELEMENTS(BASIC_TYPE)
    PAIR_ELEMENTS(PAIR_TYPE)
    [VB_ELEMENT_NONE] = {.dense = true, .contiguous = true, .ascending = true, .alignment = 1},
    TYPE(VB_ELEMENT_LB, .dense = true, .contiguous = true, .alignment = 1, .has_lb_marker = true)
    TYPE(VB_ELEMENT_UB, .dense = true, .contiguous = true, .alignment = 1, .has_ub_marker = true)
};
// clang-format on
