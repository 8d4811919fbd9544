// A lock-free queue of packets from one process to one other.
//
// A packet starts on a cache line, with a frame whose copy of the packet's position is stored
// last. The reader polls that word alone, so a short packet costs one line changing
// hands. Positions count bytes for ever; a packet that starts near the end runs on into slack after
// it, so that it is always contiguous.
#pragma once

#include "util/compiler.h"
#include "util/wrap.h"
#include <stdatomic.h>

// Processors fetch lines in pairs, so words with different writers stand two lines apart.
#define VB_RING_APART (2 * VB_CACHE_LINE)

// In reader_wake: the reader stops polling this ring. See polling.h.
#define VB_RING_WANTS_DOORBELL 4U

struct vb_ring {
    _Alignas(VB_RING_APART) _Atomic uint64_t consumed;
    // enum vb_wake: what each side sleeps for. Whoever wakes it clears that.
    _Alignas(VB_RING_APART) _Atomic uint32_t reader_wake;
    _Atomic uint32_t writer_wake;
    _Atomic bool reader_has_spool;            // See spool.h.
    _Atomic uint8_t bypass_request;           // See bypass.h.
    uint64_t writer_secret, writer_secret_at; // As in its address, which the reader need not fetch.
    _Alignas(VB_RING_APART) char bytes[];
};
_Static_assert(sizeof(struct vb_ring) == 2 * (size_t)VB_RING_APART, "shared between processes");

struct vb_frame {
    _Atomic uint32_t position;
    union {
        struct {
            uint16_t size, kind;
        };
        uint32_t size_and_kind; // One store. The library is for little-endian machines.
    };
};
#define VB_FRAME_SIZE 8
_Static_assert(sizeof(struct vb_frame) == VB_FRAME_SIZE, "shared between processes");

// Positions are one more than a multiple of a line, so that no frame reads as zeroed memory does.
// A frame holds only 32 bits of one. They start a whole page before those wrap.
#define VB_RING_START ((VB_BEFORE_WRAP(uint32_t) & ~(uint32_t)4095) + 1)

// `capacity` is a power of two.
static inline size_t vb_ring_packet_max(size_t capacity)
{
    return vb_min((int64_t)capacity / 4, 32 * VB_KIB) + VB_CACHE_LINE - VB_FRAME_SIZE;
}

static inline size_t vb_ring_footprint(size_t capacity)
{
    return sizeof(struct vb_ring) + capacity + vb_ring_packet_max(capacity);
}

static inline uint64_t vb_ring_span(size_t packet_size)
{
    return vb_round_up(VB_FRAME_SIZE + packet_size, VB_CACHE_LINE);
}

// Where one side stands.
struct vb_ring_place {
    struct vb_ring *ring;
    uint64_t mask; // From a position to its line's offset.
    uint64_t position;
};

static inline struct vb_ring_place vb_ring_start(struct vb_ring *ring, size_t capacity)
{
    return (struct vb_ring_place){ring, capacity - VB_CACHE_LINE, VB_RING_START};
}

static inline struct vb_frame *vb_ring_frame(struct vb_ring_place place)
{
    return (struct vb_frame *)(place.ring->bytes + (place.position & place.mask));
}

// Zeroed, a writer has no room.
struct vb_ring_writer {
    struct vb_ring_place at;
    uint64_t limit;       // Packets may reach up to here, as far as we last looked.
    uint64_t stale_until; // Lines before this may start with an earlier lap's payload.
};

static inline void vb_ring_look_for_room(struct vb_ring_writer *writer)
{
    // One line stays free, so that the frame after a packet can always be cleared.
    uint64_t consumed = atomic_load_explicit(&writer->at.ring->consumed, memory_order_acquire);
    writer->limit = consumed + writer->at.mask;
}

// On zeroed memory.
static inline struct vb_ring_writer vb_ring_create(struct vb_ring *ring, size_t capacity)
{
    struct vb_ring_writer writer = {.at = vb_ring_start(ring, capacity)};
    atomic_init(&ring->consumed, VB_RING_START);
    vb_ring_look_for_room(&writer);
    return writer;
}

static inline bool vb_ring_has_room(const struct vb_ring_writer *writer, size_t size)
{
    return writer->at.position + vb_ring_span(size) <= writer->limit;
}

static inline void *vb_ring_room(const struct vb_ring_writer *writer)
{
    return vb_ring_frame(writer->at) + 1;
}

// `at` is the writer's place, which the caller may have at hand.
static inline void vb_ring_publish(struct vb_ring_writer *writer, struct vb_ring_place at,
                                   uint16_t kind, size_t size, uint64_t span)
{
    struct vb_frame *frame = vb_ring_frame(at);
    uint64_t end = at.position + span;
    // Old payload could pass for a frame. A run of one-line packets leaves none. A store
    // would take the line from the reader and hold up this frame's, so it is made only at need.
    if (vb_unlikely(end < writer->stale_until)) {
        struct vb_frame *next = vb_ring_frame((struct vb_ring_place){at.ring, at.mask, end});
        if (atomic_load_explicit(&next->position, memory_order_relaxed) == (uint32_t)end)
            atomic_store_explicit(&next->position, 0, memory_order_relaxed);
    }
    if (span > VB_CACHE_LINE)
        writer->stale_until = end + at.mask + VB_CACHE_LINE;
    writer->at.position = end;
    frame->size_and_kind = size + ((uint32_t)kind << 16);
    atomic_store_explicit(&frame->position, (uint32_t)at.position, memory_order_release);
}

struct vb_ring_reader {
    struct vb_ring_place at;
    uint64_t report_at; // The writer hears of freed room an eighth of the ring at a time.
};

// The next packet's frame, which its bytes follow; or NULL.
static inline const struct vb_frame *vb_ring_peek(struct vb_ring_place at)
{
    struct vb_frame *frame = vb_ring_frame(at);
    uint32_t position = atomic_load_explicit(&frame->position, memory_order_acquire);
    return position == (uint32_t)at.position ? frame : NULL;
}

// True if the writer was told of more room.
static inline bool vb_ring_consume(struct vb_ring_reader *reader, size_t size)
{
    uint64_t position = reader->at.position += vb_ring_span(size);
    if (vb_likely(position < reader->report_at))
        return false;
    reader->report_at = position + reader->at.mask / 8;
    atomic_store_explicit(&reader->at.ring->consumed, position, memory_order_release);
    return true;
}
