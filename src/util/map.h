// A hash table from keys of one or two words to pointers. A zeroed table is empty.
#pragma once

#include "util/compiler.h"

struct vb_key {
    uint64_t high, low;
};

struct vb_map {
    struct vb_map_bucket {
        struct vb_key key;
        void *value; // NULL in an empty bucket.
    } * buckets;
    size_t capacity, count;
};

static inline struct vb_key vb_key(uint64_t word)
{
    return (struct vb_key){0, word};
}

// The bucket where a search starts.
static inline size_t vb_map_home(const struct vb_map *map, struct vb_key key)
{
    uint64_t mixed = (key.high * 0xd6e8feb86659fd93 + key.low) * 0x9e3779b97f4a7c15;
    return (mixed >> 32) * map->capacity >> 32;
}

// NULL if the key is absent.
void *vb_map_get(const struct vb_map *map, struct vb_key key);

// Adds or replaces. `value` is not NULL.
void vb_map_put(struct vb_map *map, struct vb_key key, void *value);

// Returns the key's value; if there is none, adds `value` and returns that.
void *vb_map_get_or_put(struct vb_map *map, struct vb_key key, void *value);

// Returns what the key held, or NULL.
void *vb_map_remove(struct vb_map *map, struct vb_key key);

// Visits the values of an unchanging table: start with *position = 0, and stop at NULL.
void *vb_map_next(const struct vb_map *map, size_t *position);

void vb_map_clear(struct vb_map *map);

// The same, for values that free() disposes of.
void vb_map_free_values(struct vb_map *map);
