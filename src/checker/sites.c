#include "checker/sites.h"
#include "boot/common.h"
#include "core/call.h"
#include "util/map.h"
#include "util/memory.h"
#include <stdio.h>

static struct vb_map by_name, by_address;

struct vb_site *vb_site_named(int function, const char *place)
{
    function = function > 0 && function < vb_call_count() ? function : 0;
    struct vb_key key = {(uint64_t)function, vb_hash_text(place)};
    struct vb_site *site = vb_map_get(&by_name, key);
    if (!site) {
        vb_map_put(&by_name, key, site = VB_NEW(struct vb_site));
        site->function = function;
        site->place = vb_format("%s", place);
        site->hash = vb_hash_bytes(&key, sizeof key);
    }
    return site;
}

static struct vb_site *known_site(int function, uintptr_t address)
{
    return vb_map_get(&by_address, (struct vb_key){(uint64_t)function, address});
}

// Behind a binding or a foreign ABI, the return address is MPI's own.
struct vb_site *vb_site_of(int function, const void *return_address)
{
    static struct vb_map paths;
    struct vb_key key = {(uint64_t)function, (uintptr_t)return_address};
    struct vb_site *site = vb_map_get(&by_address, key);
    if (site)
        return site;
    struct vb_call_path *path = vb_map_get(&paths, key);
    if (!path)
        vb_map_put(&paths, key, path = VB_NEW(struct vb_call_path));
    uintptr_t address = vb_call_site_recall(path, __builtin_frame_address(0));
    if (address && (site = known_site(function, address)))
        return site;
    address = vb_call_site_learn(path, __builtin_frame_address(0));
    if (!(site = known_site(function, address))) {
        site = vb_site_named(function, vb_site_name(address).text);
        site->address = address;
        vb_map_put(&by_address, (struct vb_key){(uint64_t)function, address}, site);
    }
    return site;
}

void vb_site_put(struct vb_bytes *message, const struct vb_site *site)
{
    vb_wire_put(message, site->function);
    vb_wire_put_text(message, site->place);
}

struct vb_site *vb_site_get(struct vb_reader *message)
{
    int function = vb_wire_get_below(message, vb_call_count());
    return vb_site_named(function, vb_wire_get_text(message));
}

struct vb_site_text vb_site_text(const struct vb_site *site)
{
    struct vb_site_text result;
    snprintf(result.text, sizeof result.text, "%s (%s)", vb_call_name(site->function), site->place);
    return result;
}
