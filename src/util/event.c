#include "util/event.h"
#include "util/clock.h"
#include "util/lock.h"
#include <stdlib.h>
#include <string.h>

// Weak, for programs that link no event.
extern struct vb_event *first_entry[] __asm__("__start_vb_events") __attribute__((weak));
extern struct vb_event *past_entries[] __asm__("__stop_vb_events") __attribute__((weak));

static struct vb_event_record queue[4096];
static size_t queued, taken;

void vb_event_queue(struct vb_event *event, const int64_t *values)
{
    vb_lock_process();
    if (queued - taken == VB_LENGTH(queue)) {
        event->dropped++;
        return;
    }
    struct vb_event_record *record = &queue[queued++ % VB_LENGTH(queue)];
    record->event = event;
    record->time = vb_now();
    memcpy(record->values, values, sizeof record->values);
}

bool vb_event_take(struct vb_event_record *record)
{
    if (taken == queued)
        return false;
    *record = queue[taken++ % VB_LENGTH(queue)];
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct vb_event *const *)a)->name, (*(struct vb_event *const *)b)->name);
}

size_t vb_event_count(void)
{
    return ((uintptr_t)past_entries - (uintptr_t)first_entry) / sizeof(void *);
}

struct vb_event *vb_event_at(size_t index)
{
    static bool sorted;
    if (!sorted)
        qsort(first_entry, vb_event_count(), sizeof(void *), by_name);
    sorted = true;
    return first_entry[index];
}
