// Packets on the wire. One verbs message holds one or more, each after a header and aligned to 8.
#pragma once

#include "ib/connection.h"
#include "ib/ib.h"

// The kinds of src/ib's own messages.
enum vb_ib_control { VB_IB_CREDITS, VB_IB_STRIPING, VB_IB_FINALIZED, VB_IB_RESUMED, VB_IB_GOODBYE };

#define VB_IB_MESSAGE_MAX (sizeof(struct vb_ib_header) + VB_IB_PACKET_MAX)
_Static_assert(VB_IB_MESSAGE_MAX % VB_CACHE_LINE == 0, "buffers start on a cache line");

// A registered buffer, for a message or for RDMA on memory that is not pinned.
struct vb_ib_bounce {
    _Alignas(VB_CACHE_LINE) char bytes[VB_IB_MESSAGE_MAX];
    struct vb_ib_bounce *next;
};

VB_EXTERN struct vb_ib_bounces {
    struct vb_ib_bounce *free; // The first may be filled, and sent inline, without being taken.
} vb_ib_bounces;

static inline struct vb_ib_bounce *vb_ib_bounce_take(void)
{
    struct vb_ib_bounce *buffer = vb_ib_bounces.free;
    vb_ib_bounces.free = buffer->next;
    return buffer;
}

static inline void vb_ib_bounce_give(struct vb_ib_bounce *buffer)
{
    buffer->next = vb_ib_bounces.free;
    vb_ib_bounces.free = buffer;
}

// Gives the rail buffers for sending and receiving, unless it has them. False with vb_failure(), as
// with the other functions that open.
bool vb_ib_open_for_packets(struct vb_ib_rail *rail);

// Sending.
void vb_ib_packets_start(int buffer_count);
bool vb_ib_packets_open(struct vb_ib_rail *rail);
void vb_ib_packets_close(void);

// Posts the connection's held packets, and its owed credits if they are due. False if that found no
// room.
bool vb_ib_packets_post(struct vb_ib_link *connection);
void vb_ib_packets_drop(struct vb_ib_link *connection);

// False if there is no room.
bool vb_ib_send_control(struct vb_ib_link *connection, enum vb_ib_control kind, const void *bytes,
                        size_t size);

// Tells the peer whether we have finalised, if that has changed. False if there is no room.
bool vb_ib_finalize_post(struct vb_ib_link *connection);
void vb_ib_finalize_receive(struct vb_ib_link *connection, enum vb_ib_control kind);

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

// For a connection's first queue pair: before it is made, once it is, and before it is destroyed.
void vb_ib_receives_describe(const struct vb_ib_rail *rail, struct ibv_qp_init_attr_ex *attributes);
bool vb_ib_receives_attach(struct vb_ib_link *connection);
void vb_ib_receives_detach(struct vb_ib_link *connection);
