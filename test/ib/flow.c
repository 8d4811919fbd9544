// The datagram protocol in one process, over a network that loses, doubles and delays. The model is
// a queue: each message is delivered once, whole and in order, and is not forgotten before that.
//
// build: unit
// run: on=host
#include "ib/flow.h"
#include "support/check.h"
#include "support/random.h"

#define HEADER sizeof(struct vb_ib_flow_header)
#define WIRE_MAX 512 // Further datagrams overrun the receiver.

struct network {
    const char *name;
    int lost, doubled, late; // Of 100.
    int outage;              // One step in so many begins a run of total loss; or 0.
};

struct end {
    struct vb_ib_flow flow;
    int64_t sent, delivered; // Messages.
    int64_t segments_ever;   // Queued.
    int64_t *ends_at;        // For each message, `segments_ever` after it.
    int64_t transmitted, reports;
    struct iovec wire[WIRE_MAX]; // On its way to this end.
    int on_wire;
};

static struct end ends[2];
static struct rng rng;
static struct network network;
static int64_t dropped, outage_left, size_max;

static size_t size_of_message(int from, int64_t number)
{
    struct rng own = rng_stream(2 * number + from + 100);
    return 1 + rng_size(&own, size_max - 1);
}

static void carry(int to, const void *bytes, size_t size)
{
    struct end *end = &ends[to];
    CHECK_LE(size, HEADER + end->flow.payload_max);
    int copies = outage_left || rng_below(&rng, 100) < network.lost ? 0
                 : rng_below(&rng, 100) < network.doubled           ? 2
                                                                    : 1;
    dropped += copies == 0 || end->on_wire == WIRE_MAX;
    for (; copies > 0 && end->on_wire < WIRE_MAX; copies--)
        end->wire[end->on_wire++] = (struct iovec){memcpy(test_alloc(size), bytes, size), size};
}

static void report(int from)
{
    struct vb_ib_flow_report datagram = vb_ib_flow_report(&ends[from].flow);
    ends[from].reports++;
    carry(!from, &datagram, sizeof datagram);
}

static void transmit(int from)
{
    struct vb_ib_flow *flow = &ends[from].flow;
    while (vb_ib_flow_can_send(flow)) {
        const struct vb_ib_segment *segment = vb_ib_flow_take(flow);
        ends[from].transmitted++;
        carry(!from, &segment->header, segment->size);
    }
    CHECK_LE(flow->in_flight, VB_IB_FLOW_WINDOW);
    if (flow->debt >= VB_IB_OWES_ACK_NOW)
        report(from);
}

static void send_message(int from)
{
    static char message[VB_IB_FLOW_MESSAGE_MAX];
    struct end *end = &ends[from];
    size_t size = size_of_message(from, end->sent);
    pattern_fill(message, size, 2 * end->sent + from);
    int before = end->flow.queued;
    vb_ib_flow_add(&end->flow, message, size, 0);
    end->ends_at[end->sent++] = end->segments_ever += end->flow.queued - before;
    transmit(from);
}

static void arrive(int at)
{
    struct end *end = &ends[at], *other = &ends[!at];
    int index = rng_below(&rng, 100) < network.late ? (int)rng_size(&rng, end->on_wire - 1) : 0;
    struct iovec datagram = end->wire[index];
    memmove(&end->wire[index], &end->wire[index + 1], (--end->on_wire - index) * sizeof datagram);
    for (struct iovec message = vb_ib_flow_receive(&end->flow, datagram.iov_base, datagram.iov_len);
         message.iov_base; message = vb_ib_flow_next_message(&end->flow)) {
        CHECK_LT(end->delivered, other->sent);
        CHECK_EQ(message.iov_len, size_of_message(!at, end->delivered));
        CHECK_PATTERN(message.iov_base, message.iov_len, 2 * end->delivered + !at);
        end->delivered++;
    }
    free(datagram.iov_base);
    CHECK(!end->flow.is_violated);
    if (other->delivered < end->sent) // A promotion relies on this.
        CHECK_LT(end->segments_ever - end->flow.queued, end->ends_at[other->delivered]);
    transmit(at);
}

// The clock: an acknowledgement is due before a time-out. Returns the time-outs.
static int tick(int at)
{
    struct vb_ib_flow *flow = &ends[at].flow;
    if (flow->debt) {
        report(at);
        return 0;
    }
    if (!flow->queued || ends[!at].flow.debt)
        return 0;
    vb_ib_flow_time_out(flow);
    transmit(at);
    return 1;
}

static void begin(struct network chosen, int mtu, int64_t messages)
{
    test_case("%s, MTU %d, up to %lld bytes", chosen.name, mtu, (long long)size_max);
    network = chosen;
    dropped = outage_left = 0;
    for (int at = 0; at < 2; at++) {
        ends[at] = (struct end){.ends_at = test_alloc(messages * sizeof(int64_t))};
        vb_ib_flow_init(&ends[at].flow);
        ends[at].flow.payload_max = mtu - HEADER;
    }
}

static void finish(void)
{
    for (int at = 0; at < 2; at++) {
        while (ends[at].on_wire)
            free(ends[at].wire[--ends[at].on_wire].iov_base);
        vb_ib_flow_clear(&ends[at].flow);
        free(ends[at].ends_at);
    }
    CHECK_EQ(vb_ib_flows.kept_bytes, 0);
    CHECK_EQ(vb_ib_flows.early_bytes, 0);
}

static void exchange(struct network chosen, int mtu, int64_t messages)
{
    begin(chosen, mtu, messages);
    int64_t time_outs = 0, wanted[] = {messages, rng_one_in(&rng, 2) ? messages : messages / 50};
    for (int64_t step = 0; ends[0].sent < wanted[0] || ends[1].sent < wanted[1] ||
                           ends[0].flow.queued || ends[1].flow.queued;
         step++) {
        CHECKF(step < 2000 * messages, "it makes no progress");
        outage_left -= outage_left > 0;
        if (network.outage && rng_one_in(&rng, network.outage))
            outage_left = rng_size(&rng, 1000);
        int at = (int)rng_below(&rng, 2);
        bool can_add =
            ends[at].sent < wanted[at] && vb_ib_flow_has_room(&ends[at].flow, VB_IB_FLOW_WINDOW);
        if (can_add && rng_one_in(&rng, 2))
            send_message(at);
        else if (ends[at].on_wire)
            arrive(at);
        else if ((!can_add && !ends[!at].on_wire) || (network.late && rng_one_in(&rng, 100)))
            time_outs += tick(at); // The second is a time-out that comes too early.
    }
    int64_t repeated = 0;
    for (int at = 0; at < 2; at++) {
        CHECK_EQ(ends[at].delivered, wanted[!at]);
        repeated += ends[at].transmitted - ends[at].segments_ever;
    }
    // Only what is missing goes again, and mostly without waiting for the clock.
    if (!network.late)
        CHECK_LE(repeated, dropped + time_outs);
    if (!network.late && network.lost <= 2)
        CHECK_LE(time_outs, dropped / 2);
    finish();
}

static void check_ping_pong(void)
{
    size_max = VB_IB_FLOW_SMALL;
    begin((struct network){.name = "ping-pong"}, 1024, 1000);
    for (int turn = 0; turn < 2000; turn++) {
        send_message(turn % 2);
        arrive(!(turn % 2));
        CHECK_EQ(ends[!(turn % 2)].delivered, turn / 2 + 1); // After one crossing.
    }
    CHECK_EQ(ends[0].transmitted + ends[1].transmitted, 2000);
    CHECK_EQ(ends[0].reports + ends[1].reports, 0);
    finish();
}

// With all flows together at their bound, each waits for its one message's acknowledgement.
static void check_bound(void)
{
    size_max = VB_IB_FLOW_SMALL;
    begin((struct network){.name = "at the bound"}, 1024, 1);
    vb_ib_flows.kept_bytes += VB_IB_FLOWS_BYTES;
    send_message(0);
    CHECK(!vb_ib_flow_has_room(&ends[0].flow, VB_IB_FLOW_WINDOW));
    arrive(1);
    CHECK_EQ(ends[1].reports, 1);
    vb_ib_flows.kept_bytes -= VB_IB_FLOWS_BYTES;
    finish();
}

static void check_violation(const char *name, struct vb_ib_flow_header header, size_t size)
{
    begin((struct network){.name = name}, 1024, 1);
    struct vb_ib_flow *flow = &ends[0].flow;
    struct vb_ib_flow_report datagram = {.header = header};
    datagram.header.sequence += flow->expected;
    datagram.header.acknowledged += flow->next_sequence;
    vb_ib_flow_receive(flow, &datagram.header, HEADER + size);
    CHECK(flow->is_violated);
    finish();
}

// What is lost may tell an end to stop sending, while its own messages are still acknowledged.
static void check_gap_slows_sender(void)
{
    test_case("a gap");
    struct vb_ib_flow near, far;
    vb_ib_flow_init(&near);
    vb_ib_flow_init(&far);
    vb_ib_flow_add(&far, "stop", 4, 0);
    const struct vb_ib_segment *lost = vb_ib_flow_take(&far);
    struct vb_ib_flow_report report = vb_ib_flow_report(&far);
    vb_ib_flow_receive(&near, &report.header, sizeof report);
    CHECK(vb_ib_flow_has_room(&near, VB_IB_FLOW_WINDOW));
    vb_ib_flow_add(&near, "data", 4, 0);
    CHECK(!vb_ib_flow_has_room(&near, VB_IB_FLOW_WINDOW));
    CHECK(vb_ib_flow_receive(&near, &lost->header, lost->size).iov_base);
    vb_ib_flow_receive(&near, &report.header, sizeof report); // A late copy.
    CHECK(vb_ib_flow_has_room(&near, VB_IB_FLOW_WINDOW));
    vb_ib_flow_clear(&near);
    vb_ib_flow_clear(&far);
}

int main(void)
{
    rng = rng_stream(0);
    check_ping_pong();
    check_bound();
    check_gap_slows_sender();
    check_violation("what was never sent is acknowledged",
                    (struct vb_ib_flow_header){.acknowledged = 1, .message_size = 8}, 8);
    check_violation("more than its message", (struct vb_ib_flow_header){.message_size = 4}, 8);
    check_violation("a huge message", (struct vb_ib_flow_header){.message_size = 1U << 31}, 8);
    check_violation("an empty segment", (struct vb_ib_flow_header){0}, 0);
    check_violation("a short report", (struct vb_ib_flow_header){.flags = VB_IB_FLOW_IS_REPORT}, 0);

    static const struct network networks[] = {
        {.name = "perfect"},          {"doubling", .doubled = 30},
        {"a little loss", .lost = 2}, {"much loss", .lost = 40},
        {"reordering", .late = 50},   {"outages", 5, 5, 5, .outage = 3000},
        {"everything", 20, 20, 20, 0}};
    for (size_t index = 0; index < LENGTH(networks); index++) {
        for (int mtu = 256; mtu <= 4096; mtu *= 4) {
            size_max = VB_IB_FLOW_MESSAGE_MAX;
            exchange(networks[index], mtu, quick_or_full(1000, 30000));
        }
        size_max = 2 * VB_IB_FLOW_SMALL; // Enough of them to wrap the stamps.
        exchange(networks[index], 1024, 70000);
    }
    return 0;
}
