// Open addressing with linear probing, at most half full.
#include "util/map.h"
#include "util/memory.h"

// The bucket that holds `key`, or the empty one where it belongs.
static inline struct vb_map_bucket *find(const struct vb_map *map, struct vb_key key)
{
    for (size_t at = vb_map_home(map, key);; at = (at + 1) & (map->capacity - 1)) {
        struct vb_map_bucket *bucket = &map->buckets[at];
        if (!bucket->value || (bucket->key.low == key.low && bucket->key.high == key.high))
            return bucket;
    }
}

VB_COLD static void grow(struct vb_map *map)
{
    struct vb_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->buckets = vb_alloc_zeroed(map->capacity, sizeof *map->buckets);
    for (size_t at = 0; at < old.capacity; at++)
        if (old.buckets[at].value)
            *find(map, old.buckets[at].key) = old.buckets[at];
    free(old.buckets);
}

static inline struct vb_map_bucket *find_or_add(struct vb_map *map, struct vb_key key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct vb_map_bucket *bucket = find(map, key);
    if (!bucket->value) {
        // Else gcc 12 joins the key's halves through the stack, which stalls every search.
        bucket->key.low = key.low;
        __asm__("" ::: "memory");
        bucket->key.high = key.high;
        bucket->value = value;
        map->count++;
    }
    return bucket;
}

void *vb_map_get(const struct vb_map *map, struct vb_key key)
{
    return map->count ? find(map, key)->value : NULL;
}

void vb_map_put(struct vb_map *map, struct vb_key key, void *value)
{
    find_or_add(map, key, value)->value = value;
}

void *vb_map_get_or_put(struct vb_map *map, struct vb_key key, void *value)
{
    return find_or_add(map, key, value)->value;
}

void *vb_map_remove(struct vb_map *map, struct vb_key key)
{
    if (!map->count)
        return NULL;
    struct vb_map_bucket *bucket = find(map, key);
    void *value = bucket->value;
    if (!value)
        return NULL;
    // Moves back each later entry that a search would no longer reach across the gap.
    size_t mask = map->capacity - 1, gap = bucket - map->buckets;
    for (size_t at = (gap + 1) & mask; map->buckets[at].value; at = (at + 1) & mask) {
        if (((at - vb_map_home(map, map->buckets[at].key)) & mask) >= ((at - gap) & mask)) {
            map->buckets[gap] = map->buckets[at];
            gap = at;
        }
    }
    map->buckets[gap].value = NULL;
    map->count--;
    return value;
}

void *vb_map_next(const struct vb_map *map, size_t *position)
{
    while (*position < map->capacity) {
        void *value = map->buckets[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void vb_map_clear(struct vb_map *map)
{
    free(map->buckets);
    *map = (struct vb_map){0};
}

void vb_map_free_values(struct vb_map *map)
{
    size_t position = 0;
    for (void *value; (value = vb_map_next(map, &position));)
        free(value);
    vb_map_clear(map);
}
