// The kernels of the predefined operations.
#pragma once

#include "dt/op.h"

// For an operation that computes and allows the element: one for each level of dt/simd.h, or NULLs
// if the compiler lacks its format.
vb_kernel *const *vb_arithmetic_kernels(enum vb_op_id op, uint8_t element);

static inline vb_kernel *vb_arithmetic_kernel(enum vb_op_id op, uint8_t element)
{
    return vb_arithmetic_kernels(op, element)[vb_simd_level()];
}

// IEEE 754's 128-bit format.
#if defined(__x86_64__)
typedef __float128 vb_quad;
#else
typedef long double vb_quad;
_Static_assert(__LDBL_MANT_DIG__ == 113, "long double must be the 128-bit format");
#endif
