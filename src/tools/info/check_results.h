// What a check of the fabric finds out. Hosts and links hold no pointers, and travel.
#pragma once

#include "ib/bare.h"
#include <string.h>

enum protocol {
    EAGER,
    RENDEZVOUS,
    SCATTER_GATHER,
    PUT,
    GET,
    ATOMICS,
    STRIPING,
    CACHE,
    PROTOCOL_COUNT
};

#define COUNTERS_MAX 2

extern const struct protocol_facts {
    const char *name;
    const char *counters[COUNTERS_MAX]; // Counters that rise when the library takes it.
    const char *absence;                // Why a link may lack it, or NULL.
} protocols[PROTOCOL_COUNT];

enum outcome {
    UNTRIED,  // The link is dead, or too slow.
    VERIFIED, // The right bytes arrived, by this protocol.
    ABSENT,   // They arrived in another way, since the link lacks this one.
    BY_TCP,   // They arrived over TCP, which has none of the protocols of verbs.
    BYPASSED, // They arrived in another way, for no known reason.
    WRONG,
    OUTCOME_COUNT
};

// Properties are packed as three strings each, and end with an empty name.
struct property {
    const char *name, *value, *origin;
};

static inline struct property property_at(const char *name)
{
    const char *value = *name ? name + strlen(name) + 1 : name;
    return (struct property){name, value, *name ? value + strlen(value) + 1 : name};
}

#define EACH_PROPERTY(each, properties)                                                            \
    for (struct property each = property_at(properties); *(each).name;                             \
         (each) = property_at((each).origin + strlen((each).origin) + 1))

struct checked_host {
    char name[64];
    int rank;
    bool is_known; // If not, it has never answered, and the rest is empty.
    char kernel[200];
    char build[1536], settings[2048]; // Properties. Only settings that have been changed.
    int64_t eager_limit;
    bool lacks[PROTOCOL_COUNT];
    struct vb_ib_facts ib;
    double loopback[VB_RDMA_RAILS_MAX]; // The bandwidth of a software rail to itself, or 0.
};

// Both are 0 until measured.
struct speed {
    double latency;   // One way, in seconds.
    double bandwidth; // In bytes a second, in the slower direction.
};

struct rail {
    int ports[2]; // Among each host's rails.
    bool is_dead, has_wrong_bytes;
    struct speed bare;
};

struct link {
    int hosts[2]; // The lower first.
    int round;
    bool is_dead;
    bool is_tcp;     // An end has no verbs, so it has no rails.
    char cause[400]; // Why it is dead, or else the first of its rails that is.
    struct speed ours;
    int rail_count;
    struct rail rails[VB_RDMA_RAILS_MAX];
    uint8_t outcomes[PROTOCOL_COUNT]; // enum outcome
};

struct fabric {
    struct checked_host *hosts;
    int host_count;
    bool is_one_host; // Two of its ranks stand in for hosts.
    struct link *links;
    int link_count;
    double most_latency; // In seconds; 0 if the user gave none.
    double seconds;      // That the check took.
};

// `end` is 0 or 1.
static inline const struct vb_ib_port_facts *
port_of(const struct fabric *fabric, const struct link *link, const struct rail *rail, int end)
{
    return &fabric->hosts[link->hosts[end]].ib.rails[rail->ports[end]];
}
