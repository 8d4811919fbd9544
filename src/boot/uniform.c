// The settings that all ranks of a job must share. Each host reads its own files of defaults, and
// ranks that took different algorithms would hang or mix their messages up.
#include "boot/launcher.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"

static uint64_t digest_of_values(void)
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

void vb_uniform_publish(void)
{
    vb_own_address.settings_digest = digest_of_values();
    for (size_t index = 0; index < vb_setting_count(); index++)
        vb_own_address.checks_settings |= needs_check(vb_setting_at(index));
}

bool vb_uniform_check(int rank, const struct vb_peer_address *address)
{
    if (address->checks_program != vb_own_address.checks_program)
        return vb_fail(false,
                       "only one of this rank and rank %d on %s has " VB_SETTING_PREFIX
                       "CHECK. Set it on all ranks, as mpirun --check does, or on none.",
                       rank, address->host_name);
    if (address->settings_digest == vb_own_address.settings_digest ||
        !(address->checks_settings || vb_own_address.checks_settings))
        return true;
    vb_failure_set(
        "rank %d on %s differs from this rank in a setting that must be the same on all. "
        "Run verbatim-info on both hosts, and make their files of defaults agree. Set here:",
        rank, address->host_name);
    for (size_t index = 0; index < vb_setting_count(); index++) {
        const struct vb_setting *setting = vb_setting_at(index);
        char *origin = vb_setting_origin(setting);
        if (setting->uniform && setting->origin != VB_BUILT_IN)
            vb_failure_set("%s " VB_SETTING_PREFIX "%s (%s)", vb_failure(), setting->name, origin);
        free(origin);
    }
    return false;
}
