// Whether pieces of a large message are stored through the cache or past it, straight into memory.
//
// Between cores that share no cache, bypassing can be several times faster; between neighbours it
// is slower. A virtual machine hides which they are, and moves them, so a reader holds trials now
// and then. It tells its writer what to do by a word that they share, the request, and the writer
// stamps each piece with what it did.
#pragma once

#include "util/clock.h"
#include "util/compiler.h"
#include <stdatomic.h>

#define VB_BYPASS_PIECE (16 * VB_KIB) // A piece is whole from this size on.

// Bits of a request and of a stamp. Above them, a timed piece's stamp has the writer's nanoseconds.
enum { VB_BYPASS = 1, VB_BYPASS_TIMED = 2, VB_BYPASS_TIME_SHIFT = 2 };

// The reader's. Zeroed, it asks for stores through the cache.
struct vb_bypass {
    uint32_t pieces, rest; // Since the last trial; and how many may pass before the next.
    uint32_t run_time, best_times[2];
    uint8_t request, chosen;
};

// Around the writing of a piece. The first gives the bits that the writer follows, by the request
// and its own setting; the second, the stamp.
uint32_t vb_bypass_start_writing(const _Atomic uint8_t *request, int64_t bytes, int64_t *started);
uint32_t vb_bypass_end_writing(uint32_t way, int64_t started);

// Around the reading of a whole piece.
static inline int64_t vb_bypass_start_reading(uint32_t stamp)
{
    return stamp & VB_BYPASS_TIMED ? vb_now() : 0;
}

void vb_bypass_end_reading(struct vb_bypass *bypass, uint32_t stamp, int64_t bytes, int64_t started,
                           _Atomic uint8_t *request);

// The same without a clock, given the reader's nanoseconds for a timed piece.
void vb_bypass_count(struct vb_bypass *bypass, uint32_t stamp, int64_t bytes, int64_t read_time);
