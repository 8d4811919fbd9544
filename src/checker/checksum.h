// Hashes, by which to see that something has changed.
#pragma once

#include "coll/schedule.h"

static inline uint64_t vb_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

// Of the data alone, not of the gaps. It needs all locks.
uint64_t vb_checksum(const struct vb_items *blocks, int count);
