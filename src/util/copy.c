#include "util/copy.h"
#include "util/clock.h"
#include <stdatomic.h>

#if defined(__x86_64__)
typedef char vector __attribute__((vector_size(32), aligned(1), may_alias));

#define BLOCK (4 * sizeof(vector))
_Static_assert(BLOCK >= VB_ALIASING_DISTANCE, "loads keep ahead of the stores");

// Each block is loaded before the one behind it is stored, so no load follows a store to the same
// place in a page, which would stall it. Copying backwards would too, but reads memory more slowly.
__attribute__((target("avx2"))) static void copy_reading_ahead(char *to, const char *from,
                                                               size_t size)
{
    size_t head = -(uintptr_t)to % VB_CACHE_LINE;
    const vector *in = (const vector *)(from + head);
    vector *out = (vector *)(to + head), a = in[0], b = in[1], c = in[2], d = in[3];
    memcpy(to, from, VB_CACHE_LINE);
    for (size_t blocks = (size - head) / BLOCK; blocks > 1; blocks--, in += 4, out += 4) {
        vector e = in[4], f = in[5], g = in[6], h = in[7];
        out[0] = a, out[1] = b, out[2] = c, out[3] = d;
        a = e, b = f, c = g, d = h;
    }
    memcpy(out, in, (size_t)(to + size - (char *)out));
}

static void copy_by_library(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
}

typedef void copier(char *to, const char *from, size_t size);

static int64_t best_time(copier *copy)
{
    enum { PAGE = 4096 };
    _Alignas(VB_CACHE_LINE) char pages[2 * PAGE + 16] = {0};
    int64_t best = INT64_MAX;
    __asm__("" : "+r"(copy)); // So that the copies are neither left out nor made in line.
    for (int attempt = 0; attempt < 4; attempt++) {
        int64_t start = vb_now();
        for (int repeat = 0; repeat < 4; repeat++)
            copy(pages + PAGE + 16, pages, PAGE);
        best = vb_min(best, vb_now() - start);
    }
    return best;
}

// Where `rep movsb` has no such stall it beats the loop on other cores' lines, which this trial
// does not show. So the loop must win by far.
static VB_COLD copier *choose_copier(void)
{
    bool stalls = __builtin_cpu_supports("avx2") &&
                  best_time(copy_by_library) > 3 * best_time(copy_reading_ahead);
    return stalls ? copy_reading_ahead : copy_by_library;
}

void vb_copy_aliased(char *to, const char *from, size_t size)
{
    static copier *_Atomic chosen;
    copier *copy = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (vb_unlikely(!copy))
        chosen = copy = choose_copier();
    copy(to, from, size);
}
#else
void vb_copy_aliased(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
}
#endif
