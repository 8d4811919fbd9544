// Memory that processes on one host share. A segment has no name in any file system, so a crash
// leaves nothing: its descriptor travels over the peers' sockets.
#pragma once

#include "transport/peer.h"

struct vb_segment {
    void *base; // Aligned to a page. Pages are zero, and cost nothing until touched.
    size_t size;
    int fd; // The creator's, until vb_segment_seal(); else -1.
};

// False with vb_failure().
bool vb_segment_create(struct vb_segment *segment, size_t size);

// Hands the segment to a peer on this host, whatever its transport, under a token that both know
// and that no other open offer between the two uses. It does not wait.
void vb_segment_offer(const struct vb_segment *segment, struct vb_peer *to, uint64_t token);

// Closes the creator's descriptor once all offers are made, since descriptors are scarce.
void vb_segment_seal(struct vb_segment *segment);

// The taker waits with VB_WAIT_UNTIL(vb_segment_is_offered(from, token) || from->failure), then
// takes it. One that cannot map it returns false with vb_failure().
bool vb_segment_is_offered(const struct vb_peer *from, uint64_t token);
bool vb_segment_take(struct vb_segment *segment, const struct vb_peer *from, uint64_t token);

// For a taker that gives up: drops the offer, now or when it comes.
void vb_segment_decline(const struct vb_peer *from, uint64_t token);

// Unmaps our view. The memory goes when the last process has.
void vb_segment_destroy(struct vb_segment *segment);

// Within src/shm: maps what a datagram brought, or keeps it for vb_segment_take().
bool vb_segment_map(struct vb_segment *segment, int fd, size_t size);
void vb_segment_receive(const struct vb_peer *from, uint64_t token, int fd, size_t size);
