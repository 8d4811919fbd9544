// Packets on the wire. One verbs message holds one or more, each after a header and aligned to 8.
#pragma once

#include "ib/ib.h"
#include "ib/link.h"

// The kinds of src/ib's own messages.
enum vb_ib_upkeep { VB_IB_CREDITS, VB_IB_STRIPING, VB_IB_FINALIZED, VB_IB_RESUMED, VB_IB_GOODBYE };

#define VB_IB_MESSAGE_MAX (sizeof(struct vb_ib_header) + VB_IB_PACKET_MAX)
_Static_assert(VB_IB_MESSAGE_MAX % VB_CACHE_LINE == 0, "buffers start on a cache line");

// A registered buffer, for a message or for RDMA on memory that is not pinned.
struct vb_ib_slot {
    _Alignas(VB_CACHE_LINE) char bytes[VB_IB_MESSAGE_MAX];
    struct vb_ib_slot *next;
};

VB_EXTERN struct vb_ib_slots {
    struct vb_ib_slot *free; // The first may be filled, and sent inline, without being taken.
} vb_ib_slots;

static inline struct vb_ib_slot *vb_ib_slot_take(void)
{
    struct vb_ib_slot *slot = vb_ib_slots.free;
    vb_ib_slots.free = slot->next;
    return slot;
}

static inline void vb_ib_slot_give(struct vb_ib_slot *slot)
{
    slot->next = vb_ib_slots.free;
    vb_ib_slots.free = slot;
}

// Gives the rail buffers for sending and receiving, unless it has them. False with vb_failure(), as
// with the other functions that open.
bool vb_ib_open_for_packets(struct vb_ib_rail *rail);

// Sending.
void vb_ib_packets_start(int slot_count);
bool vb_ib_packets_open(struct vb_ib_rail *rail);
void vb_ib_packets_close(void);

// Posts the link's held packets, and its owed credits if they are due. False if that found no room.
bool vb_ib_packets_post(struct vb_ib_link *link);
void vb_ib_packets_drop(struct vb_ib_link *link);

// False if there is no room.
bool vb_ib_send_upkeep(struct vb_ib_link *link, enum vb_ib_upkeep kind, const void *bytes,
                       size_t size);

// Tells the peer whether we have finalised, if that has changed. False if there is no room.
bool vb_ib_parting_post(struct vb_ib_link *link);
void vb_ib_parting_receive(struct vb_ib_link *link, enum vb_ib_upkeep kind);

// Receiving. The counts are of one rail's buffers: at first, and at most.
void vb_ib_receives_start(int buffer_count, int affordable, vb_packet_handler *receive);
bool vb_ib_receives_open(struct vb_ib_rail *rail);
void vb_ib_receives_close(void);
bool vb_ib_receives_poll(void);
// Takes in all that had arrived when it was called.
void vb_ib_receives_drain(void);
void vb_ib_receives_arm(enum vb_wake wake);
void vb_ib_receives_run_low(const struct vb_ib_rail *rail);
void vb_ib_receives_stop_delivering(void);

// The credits that each peer starts with.
int vb_ib_receives_window(const struct vb_ib_rail *rail);

// For a link's first queue pair: before it is made, once it is, and before it is destroyed.
void vb_ib_receives_describe(const struct vb_ib_rail *rail, struct ibv_qp_init_attr_ex *wish);
bool vb_ib_receives_attach(struct vb_ib_link *link);
void vb_ib_receives_detach(struct vb_ib_link *link);
