#include "dt/simd.h"
#include "util/setting.h"

int64_t vb_simd_allowed = VB_SIMD_AVX512;
VB_SETTING(vb_simd_allowed, "DATATYPE_SIMD", VB_CHOICE,
           .choices = ((const char *const[]){"portable", "avx2", "avx512", NULL}), .live = true,
           .help = "The widest vector instructions for packing and reducing, where the processor "
                   "has them.");

int64_t vb_simd_supported = VB_SIMD_PORTABLE;
bool vb_simd_compresses_bytes;

#if defined(__x86_64__)
__attribute__((constructor)) static void detect(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2"))
        vb_simd_supported = VB_SIMD_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        vb_simd_supported = VB_SIMD_AVX512;
    vb_simd_compresses_bytes = __builtin_cpu_supports("avx512vbmi2");
}
#endif
