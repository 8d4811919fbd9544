// The settings that all ranks of a job must share. Each host reads its own files of defaults, and
// ranks that took different algorithms would hang or mix their messages up.
#include "boot/boot.h"
#include "boot/launcher.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"

uint64_t vb_uniform_digest(void)
{
    uint64_t digest = 0;
    for (size_t index = 0; index < vb_setting_count(); index++) {
        if (!vb_setting_at(index)->uniform)
            continue;
        char *value = vb_setting_text(vb_setting_at(index));
        digest = digest * 31 + vb_hash_text(value);
        free(value);
    }
    return digest;
}

// A plain value in the environment is the user's affair: programs of one job may each force an
// algorithm for communicators of their own.
static bool needs_check(const struct vb_setting *setting)
{
    return setting->uniform &&
           (setting->origin == VB_FROM_FILE || (setting->rules && *setting->rules));
}

// If files make any two ranks differ, then a rank that has a value from one differs from the next
// rank. So each asks for one address, and in a job without such values none does.
bool vb_uniform_check(void)
{
    bool is_needed = false;
    for (size_t index = 0; index < vb_setting_count(); index++)
        is_needed |= needs_check(vb_setting_at(index));
    if (!is_needed)
        return true;
    int next = (vb_boot.rank + 1) % vb_boot.size;
    const struct vb_peer_address *address = vb_directory_address(next);
    if (!address || address->settings_digest == vb_own_address.settings_digest)
        return address;
    vb_failure_set(
        "rank %d on %s differs from this rank in a setting that must be the same on all. "
        "Run verbatim-info on both hosts, and make their files of defaults agree. Set here:",
        next, address->host_name);
    for (size_t index = 0; index < vb_setting_count(); index++) {
        const struct vb_setting *setting = vb_setting_at(index);
        char *origin = vb_setting_origin(setting);
        if (setting->uniform && setting->origin != VB_BUILT_IN)
            vb_failure_set("%s " VB_SETTING_PREFIX "%s (%s)", vb_failure(), setting->name, origin);
        free(origin);
    }
    return false;
}
