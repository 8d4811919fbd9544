// Which host each rank is on, as runs of ranks that fill consecutive hosts equally. In PMI's
// notation, "(vector,(0,4,2),(4,1,3))" puts two ranks on each of the four hosts from 0, then three
// on host 4. It repeats until all ranks are placed.
#pragma once

#include "util/map.h"

// Zeroed, it is empty.
struct vb_host_map {
    struct vb_host_map_run {
        int first_rank, first_host, ranks_per_host;
    } * runs;
    int run_count;
    int period; // The ranks that the runs cover.
};

// Of a map that is not empty.
int vb_host_map_find(const struct vb_host_map *map, int rank);

// Places the next rank. Call the second after the last.
void vb_host_map_append(struct vb_host_map *map, int host);
void vb_host_map_compress(struct vb_host_map *map);

// Into an empty map, which stays so if the text is malformed.
bool vb_host_map_parse(struct vb_host_map *map, const char *text, int size);

// The caller frees the text.
char *vb_host_map_text(const struct vb_host_map *map);

void vb_host_map_free(struct vb_host_map *map);

// Numbers hosts from 0 in the order that they are first met. `met` starts empty.
static inline int vb_host_number(struct vb_map *met, struct vb_key identity)
{
    return (int)(uintptr_t)vb_map_get_or_put(met, identity, (void *)(met->count + 1)) - 1;
}
