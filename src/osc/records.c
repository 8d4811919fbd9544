#include "osc/records.h"
#include "util/memory.h"

struct kept_record {
    int member;
    uint64_t record;
};

static enum vb_hold hold_of(uint64_t record)
{
    return record % VB_RECORD_WAITING;
}

static bool conflict(uint64_t ours, uint64_t theirs)
{
    if (ours == VB_HOLD_GLOBAL || theirs == VB_HOLD_GLOBAL)
        return ours == theirs;
    return theirs && (hold_of(ours) == VB_HOLD_EXCLUSIVE || hold_of(theirs) == VB_HOLD_EXCLUSIVE);
}

static bool goes_before(uint64_t one, uint64_t other)
{
    return !(one & VB_RECORD_WAITING) ||
           ((other & VB_RECORD_WAITING) && (int64_t)(one - other) < 0);
}

void vb_blockers_consider(struct vb_blockers *blockers, const struct vb_win *win,
                          uint64_t own_record, int member, uint64_t record)
{
    if (!conflict(own_record, record))
        return;
    if (vb_win_peer(win, member)->failure) {
        if (!(record & VB_RECORD_WAITING))
            blockers->failed_holder = member;
    } else if (goes_before(record, blockers->first_record)) {
        blockers->first_record = record;
        blockers->first_living = member;
    }
}

void vb_records_set(struct vb_win *win, int member, uint64_t record)
{
    free(vb_map_remove(&win->records, vb_key(member)));
    if (record != VB_HOLD_NONE)
        vb_map_put(&win->records, vb_key(member),
                   vb_duplicate(&(struct kept_record){member, record}, sizeof(struct kept_record)));
}

struct vb_blockers vb_records_search(const struct vb_win *win, int member, uint64_t record)
{
    struct vb_blockers blockers = vb_no_blockers(record);
    size_t position = 0;
    for (const struct kept_record *kept; (kept = vb_map_next(&win->records, &position));)
        if (kept->member != member)
            vb_blockers_consider(&blockers, win, record, kept->member, kept->record);
    return blockers;
}

void vb_records_clear(struct vb_win *win)
{
    vb_map_free_values(&win->records);
}
