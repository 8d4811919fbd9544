// The choice of vector instructions. A kernel is written once, as an inline function, and compiled
// for each level.
#pragma once

#include "util/compiler.h"

enum vb_simd { VB_SIMD_PORTABLE, VB_SIMD_AVX2, VB_SIMD_AVX512, VB_SIMD_LEVELS };

VB_EXTERN int64_t vb_simd_allowed, vb_simd_supported;
VB_EXTERN bool vb_simd_compresses_bytes; // AVX-512 VBMI2, which the first such processors lack.

static inline enum vb_simd vb_simd_level(void)
{
    return (enum vb_simd)vb_min(vb_simd_allowed, vb_simd_supported);
}

// VB_SIMD_DEFINE(name, (parameters), statement) defines a function for each level, and
// VB_SIMD_VARIANTS(name) lists them, to be indexed by vb_simd_level().
// clang-format off
#if defined(__x86_64__)
#define VB_TARGET_AVX2 __attribute__((target("avx2")))
#define VB_TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define VB_SIMD_DEFINE(name, parameters, ...) \
    static void name##_portable parameters { __VA_ARGS__; } \
    static VB_TARGET_AVX2 void name##_avx2 parameters { __VA_ARGS__; } \
    static VB_TARGET_AVX512 void name##_avx512 parameters { __VA_ARGS__; }
#define VB_SIMD_VARIANTS(name) {name##_portable, name##_avx2, name##_avx512}
#else
#define VB_SIMD_DEFINE(name, parameters, ...) static void name##_portable parameters { __VA_ARGS__; }
#define VB_SIMD_VARIANTS(name) {name##_portable}
#endif
// clang-format on
