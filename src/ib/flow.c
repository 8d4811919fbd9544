#include "ib/flow.h"
#include "util/memory.h"
#include "util/wrap.h"
#include <string.h>

#define HEADER sizeof(struct vb_ib_flow_header)
#define FIRST_WINDOW 16
#define LEAST_WINDOW 4
#define REORDERING 3 // A segment is lost once a transmission so many later has arrived.

struct vb_ib_flows vb_ib_flows;

void vb_ib_flow_init(struct vb_ib_flow *flow)
{
    *flow = (struct vb_ib_flow){.next_sequence = VB_BEFORE_WRAP(uint32_t),
                                .end = &flow->oldest,
                                .window = FIRST_WINDOW,
                                .recovered_at = VB_BEFORE_WRAP(uint32_t),
                                .stamp = VB_BEFORE_WRAP(uint16_t),
                                .expected = VB_BEFORE_WRAP(uint32_t)};
}

static inline void drop_oldest(struct vb_ib_flow *flow)
{
    struct vb_ib_segment *segment = flow->oldest;
    if (!(flow->oldest = segment->next))
        flow->end = &flow->oldest;
    flow->queued--;
    flow->lost -= segment->is_lost;
    vb_ib_flows.kept_bytes -= segment->size;
    if (vb_likely(segment->header.message_size <= VB_IB_FLOW_SMALL))
        vb_pool_put(&vb_ib_flows.small_segments, segment);
    else
        free(segment);
}

static void drop_first_early(struct vb_ib_flow *flow)
{
    struct vb_ib_segment *segment = flow->early;
    flow->early = segment->next;
    vb_ib_flows.early_bytes -= segment->size;
    free(segment);
}

static void drop_assembly(struct vb_ib_flow *flow)
{
    free(flow->assembly);
    flow->assembly = NULL;
    flow->assembled = flow->assembly_size = 0;
}

void vb_ib_flow_clear(struct vb_ib_flow *flow)
{
    while (flow->oldest)
        drop_oldest(flow);
    while (flow->early)
        drop_first_early(flow);
    drop_assembly(flow);
    flow->unsent = NULL;
    flow->in_flight = 0;
    flow->outstanding = 0;
}

bool vb_ib_flow_is_relied_on(const struct vb_ib_flow *flow)
{
    const struct vb_ib_segment *segment = flow->oldest;
    while (segment && (segment->header.flags & VB_IB_FLOW_IS_NOTICE))
        segment = segment->next;
    return segment;
}

void vb_ib_flow_add(struct vb_ib_flow *flow, const void *message, size_t size, unsigned flags)
{
    if (size <= VB_IB_FLOW_SMALL) {
        memcpy(vb_ib_flow_add_small(flow, size, flags), message, size);
        return;
    }
    for (size_t at = 0, length; at < size; at += length) {
        length = vb_min(flow->payload_max, (int64_t)(size - at));
        struct vb_ib_segment *segment = vb_alloc(sizeof *segment + length);
        vb_ib_flow_link(flow, segment, length, size, at + length == size ? flags : 0);
        memcpy(segment->bytes, (const char *)message + at, length);
    }
}

static void set_lost(struct vb_ib_flow *flow, struct vb_ib_segment *segment, bool is_lost)
{
    flow->lost += is_lost - segment->is_lost;
    segment->is_lost = is_lost;
}

struct vb_ib_segment *vb_ib_flow_take_lost(struct vb_ib_flow *flow)
{
    struct vb_ib_segment *segment = flow->oldest;
    while (!segment->is_lost)
        segment = segment->next;
    set_lost(flow, segment, false);
    segment->header.flags |= VB_IB_FLOW_ASKS_REPORT;
    return segment;
}

void vb_ib_flow_time_out(struct vb_ib_flow *flow)
{
    if (flow->in_flight == 0)
        return;
    flow->stamp += REORDERING; // Nothing earlier is still on its way.
    set_lost(flow, flow->oldest, true);
}

static uint32_t first_unsent(const struct vb_ib_flow *flow)
{
    return flow->next_sequence - flow->queued + flow->in_flight;
}

struct vb_ib_flow_report vb_ib_flow_report(struct vb_ib_flow *flow)
{
    struct vb_ib_flow_report report = {.header = {.key = flow->far_key,
                                                  .sequence = first_unsent(flow),
                                                  .acknowledged = flow->expected,
                                                  .stamp = flow->last_stamp,
                                                  .flags = VB_IB_FLOW_IS_REPORT}};
    for (const struct vb_ib_segment *segment = flow->early; segment; segment = segment->next)
        report.received |= (uint64_t)1 << (segment->header.sequence - flow->expected);
    flow->debt = VB_IB_OWES_NOTHING;
    return report;
}

static inline void take_acknowledgement(struct vb_ib_flow *flow, uint32_t acknowledged)
{
    int32_t count = (int32_t)(acknowledged - (flow->next_sequence - flow->queued));
    if (count <= 0)
        return;
    if (vb_unlikely(count > flow->in_flight)) {
        flow->is_violated = true;
        return;
    }
    if ((flow->in_flight -= count) == 0)
        flow->since_asked = 0;
    while (count--)
        drop_oldest(flow);
    flow->window += flow->window < VB_IB_FLOW_WINDOW;
    flow->has_progressed = true;
}

static void take_report(struct vb_ib_flow *flow, const struct vb_ib_flow_report *report)
{
    bool has_loss = false;
    for (struct vb_ib_segment *each = flow->oldest; each != flow->unsent; each = each->next) {
        uint32_t place = each->header.sequence - report->header.acknowledged;
        each->is_received |= place < VB_IB_FLOW_WINDOW && (report->received >> place & 1);
        if (each->is_received || (int16_t)(report->header.stamp - each->header.stamp) < REORDERING)
            continue;
        set_lost(flow, each, true);
        // Unsigned, since the last loss may be 2^31 segments ago.
        has_loss |= flow->recovered_at - each->header.sequence - 1 >= VB_IB_FLOW_WINDOW;
    }
    if (has_loss) {
        flow->window = (int)vb_max(flow->window / 2, LEAST_WINDOW);
        flow->recovered_at = first_unsent(flow);
    }
}

// All segments before `end` have left the other end.
static void note_sent(struct vb_ib_flow *flow, uint32_t end)
{
    uint32_t count = end - flow->expected;
    if (count <= VB_IB_FLOW_WINDOW && count > flow->outstanding) // Otherwise the news is old.
        flow->outstanding = count;
}

static inline void count_delivered(struct vb_ib_flow *flow)
{
    flow->expected++;
    flow->outstanding -= flow->outstanding > 0;
}

// If there is no room, it is as good as lost.
static void keep_early(struct vb_ib_flow *flow, const struct vb_ib_flow_header *datagram,
                       size_t size)
{
    struct vb_ib_segment **place = &flow->early;
    while (*place && (int32_t)((*place)->header.sequence - datagram->sequence) < 0)
        place = &(*place)->next;
    if ((*place && (*place)->header.sequence == datagram->sequence) ||
        vb_ib_flows.early_bytes >= VB_IB_FLOWS_BYTES)
        return;
    struct vb_ib_segment *segment = vb_alloc(offsetof(struct vb_ib_segment, header) + size);
    segment->next = *place;
    segment->size = size;
    memcpy((char *)segment + offsetof(struct vb_ib_segment, header), datagram, size);
    vb_ib_flows.early_bytes += (int64_t)size;
    *place = segment;
}

// For the segment that is expected. True if its message is whole now.
static bool assemble(struct vb_ib_flow *flow, const struct vb_ib_flow_header *datagram, size_t size)
{
    if (!flow->assembly && datagram->message_size <= VB_IB_FLOW_MESSAGE_MAX)
        flow->assembly = vb_alloc(flow->assembly_size = datagram->message_size);
    size -= HEADER;
    flow->is_violated |= size == 0 || datagram->message_size != flow->assembly_size ||
                         size > flow->assembly_size - flow->assembled;
    if (flow->is_violated)
        return false;
    memcpy(flow->assembly + flow->assembled, datagram + 1, size);
    count_delivered(flow);
    return (flow->assembled += size) == flow->assembly_size;
}

struct iovec vb_ib_flow_next_message(struct vb_ib_flow *flow)
{
    if (flow->assembly && flow->assembled == flow->assembly_size)
        drop_assembly(flow);
    while (vb_unlikely(flow->early) && flow->early->header.sequence == flow->expected) {
        bool is_whole = assemble(flow, &flow->early->header, flow->early->size);
        drop_first_early(flow);
        flow->debt = VB_IB_OWES_REPORT;
        if (is_whole)
            return (struct iovec){flow->assembly, flow->assembly_size};
    }
    return (struct iovec){0};
}

struct iovec vb_ib_flow_receive(struct vb_ib_flow *flow, const struct vb_ib_flow_header *datagram,
                                size_t size)
{
    take_acknowledgement(flow, datagram->acknowledged);
    if (datagram->flags & VB_IB_FLOW_IS_REPORT) {
        flow->is_violated |= size != sizeof(struct vb_ib_flow_report);
        note_sent(flow, datagram->sequence);
        if (!flow->is_violated && flow->in_flight)
            take_report(flow, (const struct vb_ib_flow_report *)datagram);
        return (struct iovec){0};
    }
    flow->last_stamp = datagram->stamp;
    uint32_t ahead = datagram->sequence - flow->expected;
    enum vb_ib_flow_debt debt = ahead || (datagram->flags & VB_IB_FLOW_ASKS_REPORT)
                                    ? VB_IB_OWES_REPORT
                                : datagram->flags & VB_IB_FLOW_ASKS_ACK ? VB_IB_OWES_ACK_NOW
                                                                        : VB_IB_OWES_ACK_LATER;
    flow->debt = vb_max(flow->debt, debt);
    if (vb_unlikely(ahead)) {
        note_sent(flow, datagram->sequence + 1);
        if (ahead < VB_IB_FLOW_WINDOW) // Otherwise it has been delivered.
            keep_early(flow, datagram, size);
        return (struct iovec){0};
    }
    if (vb_likely(!flow->assembly && size > HEADER && datagram->message_size == size - HEADER)) {
        count_delivered(flow);
        return (struct iovec){(void *)(datagram + 1), size - HEADER};
    }
    return assemble(flow, datagram, size) ? (struct iovec){flow->assembly, flow->assembly_size}
                                          : vb_ib_flow_next_message(flow);
}
