#include "util/counter.h"
#include <stdlib.h>
#include <string.h>

// Weak, for programs that link no counter.
extern const struct vb_counter *first_entry[] __asm__("__start_vb_counters") __attribute__((weak));
extern const struct vb_counter *past_entries[] __asm__("__stop_vb_counters") __attribute__((weak));

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct vb_counter *const *)a)->name,
                  (*(const struct vb_counter *const *)b)->name);
}

size_t vb_counter_count(void)
{
    return ((uintptr_t)past_entries - (uintptr_t)first_entry) / sizeof(void *);
}

const struct vb_counter *vb_counter_at(size_t index)
{
    static bool sorted;
    if (!sorted)
        qsort(first_entry, vb_counter_count(), sizeof(void *), by_name);
    sorted = true;
    return first_entry[index];
}

const struct vb_counter *vb_counter_find(const char *name)
{
    for (size_t index = 0; index < vb_counter_count(); index++)
        if (strcmp(vb_counter_at(index)->name, name) == 0)
            return vb_counter_at(index);
    return NULL;
}

uint64_t vb_counter_read(const struct vb_counter *counter)
{
    if (counter->compute)
        return counter->compute();
    if (counter->gauge)
        return vb_gauge_level(counter->gauge);
    uint64_t sum = 0;
    for (size_t part = 0; part < (counter->stride ? VB_ENDPOINTS : 1); part++)
        sum += counter->variable[part * counter->stride / sizeof sum];
    return sum;
}

uint64_t vb_gauge_level(const struct vb_gauge *gauge)
{
    return gauge ? gauge->level + vb_gauge_level(gauge->next) : 0;
}

uint64_t vb_gauge_peak(const struct vb_gauge *gauge)
{
    return gauge ? gauge->peak + vb_gauge_peak(gauge->next) : 0;
}

void vb_gauge_reset_peak(struct vb_gauge *gauge)
{
    for (; gauge; gauge = gauge->next)
        gauge->peak = gauge->level;
}
