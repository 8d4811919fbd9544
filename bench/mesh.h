// An unstructured mesh's halo: blocks of one to three doubles, with gaps of one to four.
#pragma once

#include "pattern.h"

#define MESH_BLOCKS 50000

static struct {
    int starts[MESH_BLOCKS], lengths[MESH_BLOCKS];
    int indices[3 * MESH_BLOCKS], count; // Of each double.
} mesh;

static inline void mesh_make(void)
{
    uint64_t state = 1;
    for (int block = 0, next = 0; block < MESH_BLOCKS; block++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        mesh.starts[block] = next += 1 + (int)(state >> 62);
        mesh.lengths[block] = 1 + (int)((state >> 32) % 3);
        for (int at = 0; at < mesh.lengths[block]; at++)
            mesh.indices[mesh.count++] = next++;
    }
}

#define MESH_EACH(cells, statement)                                                                \
    for (long at = 0, count = mesh.count; at < count; at++) {                                      \
        uint64_t *cell = (cells) + mesh.indices[at];                                               \
        statement;                                                                                 \
    }
