// Counters. One declaration, beside the code that counts, gives the MPI_T performance variable
// and the row in the manual. The variable is a uint64_t, changed under the process's lock:
//
//     static uint64_t credit_stalls;
//     VB_COUNTER(credit_stalls, "ib_credit_stalls", VB_EVENTS, "Sends that waited for a credit.");
//
// One that changes under any endpoint's lock has a part for each:
//
//     VB_ENDPOINT_COUNTER(fragmented, "p2p_fragmented_messages", VB_EVENTS, "...");
//     fragmented[endpoint->index].value++;
#pragma once

#include "util/lock.h"

enum vb_counter_type {
    VB_EVENTS,      // How often something happened; only grows.
    VB_BYTES,       // A sum of bytes; only grows.
    VB_NANOSECONDS, // A sum of time; only grows.
    VB_LEVEL,       // How many there are now.
};

// A level whose highest value is kept too. MPI_T shows it as NAME and NAME_peak.
struct vb_gauge {
    uint64_t level;
    uint64_t peak;         // Since MPI_T last collected it.
    struct vb_gauge *next; // Its part on another endpoint, or NULL.
};

struct vb_endpoint_count {
    _Alignas(VB_CACHE_LINE) uint64_t value;
};

struct vb_counter {
    const char *name; // Its first word is its category.
    enum vb_counter_type type;
    const char *help;
    // Exactly one of these gives the value.
    const uint64_t *variable;
    struct vb_gauge *gauge;
    uint64_t (*compute)(void);
    size_t stride; // From one endpoint's part of `variable` to the next; or 0.
};

#define VB_DECLARE_COUNTER(id, ...)                                                                \
    static const struct vb_counter id##_counter = {__VA_ARGS__};                                   \
    static const struct vb_counter *id##_entry __attribute__((used, section("vb_counters"))) =     \
        &id##_counter

#define VB_COUNTER(variable_, name, type, help)                                                    \
    VB_DECLARE_COUNTER(variable_, name, type, help, .variable = &(variable_))
#define VB_ENDPOINT_COUNTER(parts, name, type, help)                                               \
    static struct vb_endpoint_count parts[VB_ENDPOINTS];                                           \
    VB_DECLARE_COUNTER(parts, name, type, help, .variable = &(parts)[0].value,                     \
                       .stride = sizeof *(parts))
#define VB_GAUGE(gauge_, name, help)                                                               \
    VB_DECLARE_COUNTER(gauge_, name, VB_LEVEL, help, .gauge = &(gauge_))
#define VB_COMPUTED_COUNTER(function, name, type, help)                                            \
    VB_DECLARE_COUNTER(function, name, type, help, .compute = (function))

static inline void vb_gauge_raise(struct vb_gauge *gauge, uint64_t amount)
{
    gauge->level += amount;
    if (vb_unlikely(gauge->level > gauge->peak))
        gauge->peak = gauge->level;
}

static inline void vb_gauge_lower(struct vb_gauge *gauge, uint64_t amount)
{
    gauge->level -= amount;
}

// Each sums the parts. Those may have had their peaks at different times.
uint64_t vb_gauge_level(const struct vb_gauge *gauge);
uint64_t vb_gauge_peak(const struct vb_gauge *gauge);
void vb_gauge_reset_peak(struct vb_gauge *gauge);

// In order of name.
size_t vb_counter_count(void);
const struct vb_counter *vb_counter_at(size_t index);
const struct vb_counter *vb_counter_find(const char *name);

uint64_t vb_counter_read(const struct vb_counter *counter);
