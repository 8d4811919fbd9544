// The queue pairs of a device, which the ranks of a host share. Each locks a byte of one file, so
// that those of a dead process are free again.
#include "strict.h"
#include <fcntl.h>

static struct quota {
    int file;
    bool *is_ours; // A process's own locks are never in its way.
} quotas[MAX_DEVICES];

static bool is_enforced(void)
{
    return getenv("STRICT_MAX_QP");
}

static struct quota *quota_of(int device)
{
    struct quota *quota = &quotas[device];
    if (!quota->is_ours) {
        long host_ranks = (long)variable_number("STRICT_HOST_RANKS", 0, INT32_MAX);
        quota->file =
            fabric_open_file("queue_pairs", device, host_ranks ? own_rank() / host_ranks : 0);
        quota->is_ours = allocate(profile.max_qp + 1);
    }
    return quota;
}

static bool set_lock(struct quota *quota, int slot, short type)
{
    if (fcntl(quota->file, F_SETLK, &(struct flock){.l_type = type, .l_start = slot, .l_len = 1}))
        return false;
    quota->is_ours[slot] = type == F_WRLCK;
    return true;
}

int quota_take(int device)
{
    if (!is_enforced())
        return 0;
    struct quota *quota = quota_of(device);
    uint64_t start = random_below(INT32_MAX);
    for (int tried = 0; tried < profile.max_qp; tried++) {
        int slot = (int)((start + tried) % profile.max_qp);
        if (!quota->is_ours[slot] && set_lock(quota, slot, F_WRLCK))
            return slot;
    }
    return -1;
}

void quota_return(int device, int slot)
{
    if (is_enforced())
        set_lock(quota_of(device), slot, F_UNLCK);
}
