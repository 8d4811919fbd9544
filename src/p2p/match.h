// The two queues of MPI's matching: posted receives and unexpected messages.
//
// Each is a list in order of arrival. Most programs match its head, which needs no hashing. When
// the head does not match, whatever has joined since the last such miss is entered in a hash index,
// so that a match costs O(1), amortised, at any depth.
#pragma once

#include "p2p/p2p.h"

// A posted receive, whose envelope may hold wildcards.
struct vb_posted {
    struct vb_list in_order;
    struct vb_envelope envelope;
    uint64_t sequence;    // Above 0 once it is in the index.
    struct vb_list alike; // Among the indexed ones with this envelope, oldest first.
};

// The four ways to ask for a message: bit 0 is any source, bit 1 any tag.
#define VB_PATTERNS 4

struct vb_unexpected {
    struct vb_list in_order;
    struct vb_list alike[VB_PATTERNS];
    struct vb_peer *from;
    struct vb_comm *comm; // Whose queue length counts it, or NULL.
    uint32_t size;        // Of the packet.
    uint8_t kind;
    uint8_t indexed;             // A bit for each pattern.
    bool is_listed;              // vb_unexpected_find_rts() has seen it.
    struct vb_envelope envelope; // The packet starts here, and runs on past the struct.
};
_Static_assert(sizeof(struct vb_unexpected) == 120, "the manual states an envelope's cost");

VB_EXTERN struct vb_list vb_posted, vb_unexpected;

static inline bool vb_envelope_matches(const struct vb_envelope *wanted,
                                       const struct vb_envelope *sent)
{
    return wanted->context == sent->context &&
           (wanted->source == sent->source || wanted->source == MPI_ANY_SOURCE) &&
           (wanted->tag == sent->tag || wanted->tag == MPI_ANY_TAG);
}

static inline void vb_posted_add(struct vb_posted *entry)
{
    entry->sequence = 0;
    vb_list_append(&vb_posted, &entry->in_order);
}

void vb_posted_unindex(struct vb_posted *entry);
struct vb_posted *vb_posted_search(const struct vb_envelope *sent);

static inline void vb_posted_remove(struct vb_posted *entry)
{
    vb_list_remove(&entry->in_order);
    if (entry->sequence)
        vb_posted_unindex(entry);
}

// The oldest receive that takes this message, or NULL.
static inline struct vb_posted *vb_posted_find(const struct vb_envelope *sent)
{
    if (vb_list_is_empty(&vb_posted))
        return NULL;
    struct vb_posted *oldest = VB_CONTAINER(vb_posted.next, struct vb_posted, in_order);
    return vb_envelope_matches(&oldest->envelope, sent) ? oldest : vb_posted_search(sent);
}

static inline void vb_unexpected_add(struct vb_unexpected *message)
{
    message->indexed = 0;
    vb_list_append(&vb_unexpected, &message->in_order);
}

void vb_unexpected_remove(struct vb_unexpected *message);
struct vb_unexpected *vb_unexpected_search(struct vb_envelope wanted);

// The oldest message that this receive takes, or NULL.
static inline struct vb_unexpected *vb_unexpected_find(struct vb_envelope wanted)
{
    return vb_list_is_empty(&vb_unexpected) ? NULL : vb_unexpected_search(wanted);
}
