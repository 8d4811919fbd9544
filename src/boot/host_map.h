// PMI's notation for which host each rank is on: "(vector,(0,4,2),(4,1,3))" puts two ranks on each
// of the four hosts from 0, then three on host 4. It repeats until all ranks are placed.
#pragma once

#include "util/map.h"

// False if the text is malformed.
bool vb_host_map_parse(const char *text, int *host_of_rank, int size);

// Numbers hosts from 0 in the order that they are first met. `met` starts empty.
static inline int vb_host_number(struct vb_map *met, struct vb_key identity)
{
    return (int)(uintptr_t)vb_map_get_or_put(met, identity, (void *)(met->count + 1)) - 1;
}

// The caller frees the text.
char *vb_host_map_text(const int *host_of_rank, int size);
