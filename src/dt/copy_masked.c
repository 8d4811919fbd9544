// Packing by byte masks. An iteration is cut into vectors of 64 bytes; one masked load and one
// compress take all the runs in a vector. Masked-off bytes are neither read nor written.
#include "dt/copy.h"
#include "dt/simd.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vbmi2")))
#define VECTOR 64
#define MAX_VECTORS 8
#define MIN_ITERATIONS 16 // Fewer do not repay the planning.

struct vector {
    int64_t offset, size;
    uint64_t data_mask, packed_mask;
};

struct mask_plan {
    struct vector vectors[MAX_VECTORS];
    int count;
    int64_t end; // Of the last run added.
};

static uint64_t low_bits(int64_t count)
{
    return count >= VECTOR ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static bool add_run(struct mask_plan *plan, int64_t offset, int64_t size)
{
    while (size > 0) {
        struct vector *vector = plan->vectors + vb_max(plan->count - 1, 0);
        if (plan->count == 0 || offset < plan->end || offset >= vector->offset + VECTOR) {
            if (plan->count == MAX_VECTORS)
                return false;
            vector = &plan->vectors[plan->count++];
            *vector = (struct vector){.offset = offset};
        }
        int64_t taken = vb_min(size, vector->offset + VECTOR - offset);
        vector->data_mask |= low_bits(taken) << (offset - vector->offset);
        vector->size += taken;
        vector->packed_mask = low_bits(vector->size);
        plan->end = offset += taken;
        size -= taken;
    }
    return true;
}

// Fills a lone vector with as many iterations as it holds, and returns that number.
static int64_t widen(struct vector *vector, int64_t span, int64_t stride)
{
    if (stride < span)
        return 1;
    int64_t iterations = (VECTOR - span) / stride + 1;
    uint64_t one = vector->data_mask;
    for (int64_t i = 1; i < iterations; i++)
        vector->data_mask |= one << (i * stride);
    vector->size *= iterations;
    vector->packed_mask = low_bits(vector->size);
    return iterations;
}

static TARGET VB_ALWAYS_INLINE void run(const struct vector *restrict vectors, int count,
                                        char *data, int64_t stride, int64_t rounds, char *packed,
                                        bool packing)
{
    for (; rounds > 0; rounds--, data += stride)
        for (const struct vector *w = vectors; w < vectors + count; packed += w++->size)
            if (packing) {
                __m512i bytes = _mm512_maskz_loadu_epi8(w->data_mask, data + w->offset);
                _mm512_mask_storeu_epi8(packed, w->packed_mask,
                                        _mm512_mask_compress_epi8(bytes, w->data_mask, bytes));
            } else {
                __m512i bytes = _mm512_maskz_loadu_epi8(w->packed_mask, packed);
                _mm512_mask_storeu_epi8(data + w->offset, w->data_mask,
                                        _mm512_mask_expand_epi8(bytes, w->data_mask, bytes));
            }
}

// Spelt out so that the common case of one vector keeps its masks in registers.
static TARGET void run_plan(const struct mask_plan *plan, char *data, int64_t stride,
                            int64_t rounds, char *packed, bool packing)
{
    struct vector only = plan->vectors[0];
    if (plan->count == 1 && packing)
        run(&only, 1, data, stride, rounds, packed, true);
    else if (plan->count == 1)
        run(&only, 1, data, stride, rounds, packed, false);
    else if (packing)
        run(plan->vectors, plan->count, data, stride, rounds, packed, true);
    else
        run(plan->vectors, plan->count, data, stride, rounds, packed, false);
}

int64_t vb_copy_masked(char *data, int64_t stride, int64_t iterations,
                       const struct vb_block *blocks, int64_t count, char *packed, bool packing)
{
    if (iterations < MIN_ITERATIONS || vb_simd_level() != VB_SIMD_AVX512 ||
        !vb_simd_compresses_bytes)
        return 0;
    struct mask_plan plan;
    plan.count = 0;
    for (int64_t i = 0; i < count; i++)
        if (!add_run(&plan, blocks[i].offset, blocks[i + 1].start - blocks[i].start))
            return 0;
    int64_t per_round = plan.count == 1 ? widen(plan.vectors, plan.end, stride) : 1;
    // A vector costs about as much as two plain moves.
    if (count * per_round < 2 * (int64_t)plan.count + (count == 1 ? 2 : 0))
        return 0;
    int64_t rounds = iterations / per_round;
    run_plan(&plan, data, stride * per_round, rounds, packed, packing);
    return rounds * per_round;
}

#else

int64_t vb_copy_masked(VB_UNUSED char *data, VB_UNUSED int64_t stride, VB_UNUSED int64_t iterations,
                       VB_UNUSED const struct vb_block *blocks, VB_UNUSED int64_t count,
                       VB_UNUSED char *packed, VB_UNUSED bool packing)
{
    return 0;
}

#endif
