#include "tools/mpirun/store.h"
#include "boot/common.h"
#include "util/memory.h"
#include <string.h>

// An entry is its key, a zero byte and its value. Keys with one hash take successive serials.
static struct vb_key place_of(const struct vb_map *store, const char *key)
{
    struct vb_key place = {0, vb_hash_text(key)};
    for (const char *entry; (entry = vb_map_get(store, place)) && strcmp(entry, key) != 0;)
        place.high++;
    return place;
}

void store_put(struct vb_map *store, const char *key, const char *value)
{
    struct vb_key place = place_of(store, key);
    char *old = vb_map_get(store, place);
    vb_map_put(store, place, vb_format("%s%c%s", key, '\0', value));
    free(old);
}

const char *store_get(const struct vb_map *store, const char *key)
{
    const char *entry = vb_map_get(store, place_of(store, key));
    return entry ? entry + strlen(key) + 1 : NULL;
}

void store_clear(struct vb_map *store)
{
    vb_map_free_values(store);
}
