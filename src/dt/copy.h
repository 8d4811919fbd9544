// The innermost loops of packing. They touch no byte outside the runs they are given.
#pragma once

#include "dt/program.h"

// As memcpy(), by non-temporal stores on x86-64. `to` starts a cache line.
void *vb_copy_past_cache(void *to, const void *from, size_t size);

// `count` runs of `size` bytes, with a stride on each side.
void vb_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t size);

// `count` whole blocks of a table whose origin is `data`, to or from consecutive bytes.
void vb_copy_blocks(char *data, const struct vb_block *blocks, int64_t count, char *packed,
                    bool packing);

// The same for a table of units.
void vb_copy_units(char *data, const int32_t *places, int64_t count, int64_t unit, char *packed,
                   bool packing);

// `iterations` of a table of `count` blocks, a cache line at a time, by AVX-512's byte masks.
// Returns how many iterations it did, which is 0 where the processor or the layout does not suit.
int64_t vb_copy_masked(char *data, int64_t stride, int64_t iterations,
                       const struct vb_block *blocks, int64_t count, char *packed, bool packing);
