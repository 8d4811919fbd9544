#include "mpit/reading.h"
#include "util/map.h"
#include "util/memory.h"

static struct vb_map watchers; // By gauge, the list of the readings of its peak.

static struct vb_key key_of(const struct vb_gauge *gauge)
{
    return vb_key((uintptr_t)gauge);
}

void vb_reading_clear(struct vb_reading *reading)
{
    reading->value = reading->reads == VB_READS_PEAK ? vb_gauge_level(reading->gauge) : 0;
}

void vb_reading_open(struct vb_reading *reading)
{
    vb_reading_clear(reading);
    if (reading->reads != VB_READS_PEAK)
        return;
    struct vb_list *list = vb_map_get(&watchers, key_of(reading->gauge));
    if (!list) {
        vb_list_init(list = VB_NEW(struct vb_list));
        vb_map_put(&watchers, key_of(reading->gauge), list);
    }
    vb_list_append(list, &reading->watching);
}

void vb_reading_close(struct vb_reading *reading)
{
    if (reading->reads != VB_READS_PEAK)
        return;
    vb_list_remove(&reading->watching);
    if (vb_list_is_empty(vb_map_get(&watchers, key_of(reading->gauge))))
        free(vb_map_remove(&watchers, key_of(reading->gauge)));
}

// A gauge has one peak for all its watchers, so whoever takes it shares it out.
static void collect_peak(struct vb_gauge *gauge)
{
    struct vb_list *list = vb_map_get(&watchers, key_of(gauge));
    VB_LIST_EACH (link, list) {
        struct vb_reading *watcher = VB_CONTAINER(link, struct vb_reading, watching);
        if (watcher->is_running && vb_gauge_peak(gauge) > watcher->value)
            watcher->value = vb_gauge_peak(gauge);
    }
    vb_gauge_reset_peak(gauge);
}

void vb_reading_catch_up(struct vb_reading *reading)
{
    if (reading->reads == VB_READS_PEAK) {
        collect_peak(reading->gauge);
        return;
    }
    uint64_t now = reading->gauge     ? vb_gauge_level(reading->gauge)
                   : reading->counter ? vb_counter_read(reading->counter)
                                      : reading->of_rank(reading->comm, reading->rank);
    if (reading->reads == VB_READS_LEVEL)
        reading->value = now;
    else if (reading->is_running && now > reading->seen) // A port's counters can be cleared.
        reading->value += now - reading->seen;
    reading->seen = now;
}

void vb_reading_start(struct vb_reading *reading)
{
    vb_reading_catch_up(reading);
    reading->is_running = true;
}

void vb_reading_stop(struct vb_reading *reading)
{
    vb_reading_catch_up(reading);
    reading->is_running = false;
}
