// The two queues of MPI's matching: posted receives and unexpected messages.
//
// Each is a list in order of arrival. Most programs match one of its first few, behind whatever
// they keep pending, which needs no hashing. Otherwise, whatever has joined since the last such
// miss is entered in a hash index, so that a match costs O(1), amortised, at any depth.
#pragma once

#include "p2p/p2p.h"

// A posted receive, whose envelope may hold wildcards.
struct vb_posted {
    struct vb_list in_order;
    struct vb_envelope envelope;
    uint64_t sequence;    // Above 0 once it is in the index.
    struct vb_list alike; // Among the indexed ones with this envelope, oldest first.
};

struct vb_unexpected {
    struct vb_list in_order;
    struct vb_list alike[VB_PATTERNS];
    struct vb_peer *from;
    struct vb_comm *comm; // Whose queue length counts it, or NULL.
    uint32_t size;        // Of the packet.
    uint8_t kind;
    uint8_t indexed;             // A bit for each pattern.
    uint8_t marks;               // As below.
    struct vb_envelope envelope; // The packet starts here, and runs on past the struct.
};
_Static_assert(sizeof(struct vb_unexpected) == 120, "the manual states an envelope's cost");

enum {
    VB_UNEXPECTED_LISTED = 1, // vb_unexpected_find_rts() has seen it.
    VB_UNEXPECTED_NOTED = 2,  // See p2p/notes.h.
};

// The first packet of a message that its sender waits on. A synchronous one's data follows, or
// else what the transport needs to know of the buffer.
struct vb_rts {
    struct vb_envelope envelope;
    uint64_t send;
    int64_t size;
};
_Static_assert(sizeof(struct vb_envelope) == 16 && sizeof(struct vb_rts) == 32, "on the wire");

#define VB_UNHASHED_LOOKS 4

static inline bool vb_envelope_matches(const struct vb_envelope *wanted,
                                       const struct vb_envelope *sent)
{
    return wanted->context == sent->context &&
           (wanted->source == sent->source || wanted->source == MPI_ANY_SOURCE) &&
           (wanted->tag == sent->tag || wanted->tag == MPI_ANY_TAG);
}

static inline void vb_posted_add(struct vb_endpoint *endpoint, struct vb_posted *entry)
{
    entry->sequence = 0;
    vb_list_append(&endpoint->posted, &entry->in_order);
}

void vb_posted_unindex(struct vb_endpoint *endpoint, struct vb_posted *entry);
// For a message that the oldest receive does not take.
struct vb_posted *vb_posted_search(struct vb_endpoint *endpoint, const struct vb_envelope *sent);

static inline void vb_posted_remove(struct vb_endpoint *endpoint, struct vb_posted *entry)
{
    vb_list_remove(&entry->in_order);
    if (entry->sequence)
        vb_posted_unindex(endpoint, entry);
}

// The oldest receive that takes this message, or NULL.
static inline struct vb_posted *vb_posted_find(struct vb_endpoint *endpoint,
                                               const struct vb_envelope *sent)
{
    int looks = 0;
    for (struct vb_list *link = endpoint->posted.next; link != &endpoint->posted;
         link = link->next) {
        struct vb_posted *entry = VB_CONTAINER(link, struct vb_posted, in_order);
        if (vb_envelope_matches(&entry->envelope, sent))
            return entry;
        // Where the second is indexed too, the queue is being matched out of order.
        if (vb_unlikely(++looks == VB_UNHASHED_LOOKS || (looks > 1 && entry->sequence)))
            return vb_posted_search(endpoint, sent);
    }
    return NULL;
}

static inline void vb_unexpected_add(struct vb_endpoint *endpoint, struct vb_unexpected *message)
{
    message->indexed = 0;
    vb_list_append(&endpoint->unexpected, &message->in_order);
}

void vb_unexpected_remove(struct vb_endpoint *endpoint, struct vb_unexpected *message);
struct vb_unexpected *vb_unexpected_search(struct vb_endpoint *endpoint, struct vb_envelope wanted);

// The oldest message that this receive takes, or NULL.
static inline struct vb_unexpected *vb_unexpected_find(struct vb_endpoint *endpoint,
                                                       struct vb_envelope wanted)
{
    return vb_list_is_empty(&endpoint->unexpected) ? NULL : vb_unexpected_search(endpoint, wanted);
}
