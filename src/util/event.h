// Events for tools. One declaration, beside the code that raises it, gives the MPI_T event type:
//
//     VB_EVENT(connected, "ib_connected", "A queue pair to a peer became ready.", "peer");
//     vb_event_raise(connected, peer->id);
//
// Raising costs one branch while nobody listens. Otherwise the event is only queued, so any thread
// that holds a lock may raise one; src/mpit calls the tool later.
#pragma once

#include "util/compiler.h"

#define VB_EVENT_FIELDS_MAX 4

struct vb_event {
    const char *name; // Its first word is its category.
    const char *help;
    const char *fields[VB_EVENT_FIELDS_MAX + 1]; // Each names an int64_t. Ends with NULL.
    uint32_t listeners;
    uint64_t dropped; // Raised while the queue was full.
};

struct vb_event_record {
    struct vb_event *event;
    int64_t time; // By vb_now().
    int64_t values[VB_EVENT_FIELDS_MAX];
};

#define VB_EVENT(id, name_, help_, ...)                                                            \
    static struct vb_event id##_event = {                                                          \
        .name = (name_), .help = (help_), .fields = {__VA_ARGS__}};                                \
    static struct vb_event *id##_entry __attribute__((used, section("vb_events"))) = &id##_event

#define vb_event_raise(id, ...)                                                                    \
    do {                                                                                           \
        if (vb_unlikely(id##_event.listeners))                                                     \
            vb_event_queue(&id##_event, (const int64_t[VB_EVENT_FIELDS_MAX]){__VA_ARGS__});        \
    } while (0)

VB_COLD void vb_event_queue(struct vb_event *event, const int64_t *values);

static inline int vb_event_field_count(const struct vb_event *event)
{
    int count = 0;
    while (event->fields[count])
        count++;
    return count;
}

// Removes the oldest queued record. False if there is none.
bool vb_event_take(struct vb_event_record *record);

// In order of name.
size_t vb_event_count(void);
struct vb_event *vb_event_at(size_t index);
