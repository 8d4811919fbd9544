// Short runs are moved by one or two loads and stores of a width chosen outside the loop.
#include "dt/copy.h"
#include "dt/simd.h"
#include "util/copy.h"
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

// From here on, the C library's memcpy is worth its call.
#define LONG_RUN 512

typedef double one_word __attribute__((aligned(1), may_alias));
typedef double two_words __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t four_words __attribute__((vector_size(32), aligned(1), may_alias));

static VB_ALWAYS_INLINE void move(char *to, const char *from, int width)
{
    if (width == 32)
        *(four_words *)to = *(const four_words *)from;
    else
        memcpy(to, from, width);
}

// Any size from `width` to twice that, by two moves that may overlap.
static VB_ALWAYS_INLINE void move_ends(char *to, const char *from, int64_t size, int width)
{
    move(to, from, width);
    move(to + size - width, from + size - width, width);
}

static VB_ALWAYS_INLINE void move_any(char *to, const char *from, int64_t size)
{
    if (size >= LONG_RUN) {
        vb_memcpy(to, from, size);
    } else if (size > 32) {
        for (; size > 64; to += 32, from += 32, size -= 32) {
            move(to, from, 32);
            __asm__("" : "+r"(size)); // Or the compiler turns this loop back into memcpy.
        }
        move_ends(to, from, size, 32);
    } else if (size > 16) {
        move_ends(to, from, size, 16);
    } else if (size >= 8) {
        move_ends(to, from, size, 8);
    } else if (size >= 4) {
        move_ends(to, from, size, 4);
    } else if (size >= 2) {
        move_ends(to, from, size, 2);
    } else {
        *to = *from;
    }
}

struct strided {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, count, size;
};

static VB_ALWAYS_INLINE void each_exact(struct strided s, int width)
{
#pragma GCC unroll 8
    for (; s.count > 0; s.count--, s.to += s.to_stride, s.from += s.from_stride)
        move(s.to, s.from, width);
}

static VB_ALWAYS_INLINE void each_by_ends(struct strided s, int width)
{
#pragma GCC unroll 2
    for (; s.count > 0; s.count--, s.to += s.to_stride, s.from += s.from_stride)
        move_ends(s.to, s.from, s.size, width);
}

static VB_ALWAYS_INLINE uint64_t word_at(const char *from)
{
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

static VB_ALWAYS_INLINE void spread_two(char *to, int64_t stride, const char *from)
{
    two_words words = *(const two_words *)from;
    *(one_word *)to = words[0];
    *(one_word *)(to + stride) = words[1];
}

// Single doubles are the commonest short runs, so their packed side moves in whole vectors.
static VB_ALWAYS_INLINE void each_word(struct strided s)
{
    int64_t stride = s.from_stride;
    for (; s.to_stride == 8 && s.count >= 4; s.count -= 4, s.to += 32, s.from += 4 * stride)
        *(four_words *)s.to =
            (four_words){word_at(s.from), word_at(s.from + stride), word_at(s.from + 2 * stride),
                         word_at(s.from + 3 * stride)};
    stride = s.to_stride;
    for (; s.from_stride == 8 && s.count >= 4; s.count -= 4, s.to += 4 * stride, s.from += 32) {
        spread_two(s.to, stride, s.from);
        spread_two(s.to + 2 * stride, stride, s.from + 16);
    }
    each_exact(s, 8);
}

static VB_ALWAYS_INLINE void copy_strided(struct strided s)
{
    if (s.size == 8)
        each_word(s);
    else if (s.size == 4)
        each_exact(s, 4);
    else if (s.size == 16)
        each_exact(s, 16);
    else if (s.size == 1)
        each_exact(s, 1);
    else if (s.size == 2)
        each_exact(s, 2);
    else if (s.size == 3)
        each_by_ends(s, 2);
    else if (s.size < 8)
        each_by_ends(s, 4);
    else if (s.size < 16)
        each_by_ends(s, 8);
    else if (s.size <= 32)
        each_by_ends(s, 16);
    else if (s.size <= 64)
        each_by_ends(s, 32);
    else
        for (; s.count > 0; s.count--, s.to += s.to_stride, s.from += s.from_stride)
            move_any(s.to, s.from, s.size);
}

VB_SIMD_DEFINE(strided, (const struct strided *s), copy_strided(*s));

void vb_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t size)
{
    static void (*const variants[])(const struct strided *) = VB_SIMD_VARIANTS(strided);
    variants[vb_simd_level()](&(struct strided){to, from, to_stride, from_stride, count, size});
}

static VB_ALWAYS_INLINE void copy_blocks(char *data, const struct vb_block *blocks, int64_t count,
                                         char *packed, bool packing)
{
    for (const struct vb_block *block = blocks; block < blocks + count; block++) {
        char *run = vb_displace(data, block->offset);
        int64_t size = block[1].start - block->start;
        move_any(packing ? packed : run, packing ? run : packed, size);
        packed += size;
    }
}

VB_SIMD_DEFINE(blocks,
               (char *data, const struct vb_block *blocks, int64_t count, char *packed,
                bool packing),
               packing ? copy_blocks(data, blocks, count, packed, true)
                       : copy_blocks(data, blocks, count, packed, false));

void vb_copy_blocks(char *data, const struct vb_block *blocks, int64_t count, char *packed,
                    bool packing)
{
    static __typeof__(vb_copy_blocks) *const variants[] = VB_SIMD_VARIANTS(blocks);
    variants[vb_simd_level()](data, blocks, count, packed, packing);
}

static VB_ALWAYS_INLINE void each_unit(char *data, const int32_t *places, int64_t count,
                                       char *packed, bool packing, int64_t unit)
{
    if (packing)
#pragma GCC unroll 4
        for (int64_t at = 0; at < count; at++)
            memcpy(packed + at * unit, vb_displace(data, places[at] * unit), unit);
    else
#pragma GCC unroll 4
        for (int64_t at = 0; at < count; at++)
            memcpy(vb_displace(data, places[at] * unit), packed + at * unit, unit);
}

void vb_copy_units(char *data, const int32_t *places, int64_t count, int64_t unit, char *packed,
                   bool packing)
{
    if (unit == 8)
        each_unit(data, places, count, packed, packing, 8);
    else if (unit == 4)
        each_unit(data, places, count, packed, packing, 4);
    else if (unit == 16)
        each_unit(data, places, count, packed, packing, 16);
    else if (unit == 2)
        each_unit(data, places, count, packed, packing, 2);
    else
        each_unit(data, places, count, packed, packing, 1);
}

void *vb_copy_past_cache(void *to, const void *from, size_t size)
{
    size_t done = 0;
#if defined(__x86_64__)
    for (; done + VB_CACHE_LINE <= size; done += VB_CACHE_LINE) {
        const __m128i *line = (const __m128i *)((const char *)from + done);
#pragma GCC unroll 4
        for (size_t at = 0; at < VB_CACHE_LINE / sizeof *line; at++)
            _mm_stream_si128((__m128i *)((char *)to + done) + at, _mm_loadu_si128(line + at));
    }
    _mm_sfence(); // A releasing store does not wait for these.
#endif
    memcpy((char *)to + done, (const char *)from + done, size - done);
    return to;
}
