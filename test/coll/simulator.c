// Each rank builds its schedule in a coroutine and hands it over in batches, because the whole
// schedules of thousands of ranks would not fit in memory. A rank runs ahead to its next wait; only
// the messages' turns at the ports are taken in the order of time.
#include "simulator.h"
#include "support/check.h"
#include "support/random.h"
#include "util/list.h"
#include "util/memory.h"
#include "util/pool.h"
#include <math.h>
#include <ucontext.h>

#define STACK_BYTES (32 * VB_KIB)

enum protocol { EAGER, WRITE, READ };

// A send or a receive.
struct end {
    struct vb_list started; // At its rank, until a wait ends it.
    struct vb_items data;
    double posted;
};

struct message {
    struct vb_list unmatched; // At the receiver.
    struct rank *sender, *receiver;
    struct end send, receive;
    int waits_left;
    enum protocol protocol;
    double bytes;
    double polled;  // When the receiver last looked for packets before it posted the receive.
    bool is_second; // An earlier receive from the same sender was still posted.
    bool has_left, has_arrived;
    double first_byte, last_byte; // When they arrive.
};

// A message's first byte reaches the sender's port, or the receiver's.
struct event {
    double time;
    int64_t sequence;
    struct message *message;
};

struct rank {
    struct vb_schedule schedule;
    struct vb_comm_layout layout;
    ucontext_t builder;
    bool built, finished;
    int next;

    struct vb_list sends, receives;             // Ours, that no wait has ended.
    struct vb_list early_sends, early_receives; // Messages to us that have only that end.
    int under_way;
    struct vb_list runnable;
    double now, polled, send_port_free, receive_port_free;
};

static struct simulation *current;
static struct network network;
static struct rank *ranks, *running;
static struct vb_list runnable;
static struct vb_pool messages;
static struct vb_scratch_block *spares;
static ucontext_t scheduler;

static struct event *events; // A binary heap.
static int event_count, event_capacity;

static bool precedes(struct event one, struct event other)
{
    return one.time != other.time ? one.time < other.time : one.sequence < other.sequence;
}

static void add_event(struct message *message, double time)
{
    static int64_t sequence;
    if (event_count == event_capacity) {
        event_capacity = 2 * event_capacity + 64;
        events = vb_realloc(events, event_capacity, sizeof *events);
    }
    struct event event = {time, sequence++, message};
    int at = event_count++;
    for (; at > 0 && precedes(event, events[(at - 1) / 2]); at = (at - 1) / 2)
        events[at] = events[(at - 1) / 2];
    events[at] = event;
}

static struct event take_event(void)
{
    struct event first = events[0], last = events[--event_count];
    int at = 0;
    for (int child = 1; child < event_count; at = child, child = 2 * at + 1) {
        child += child + 1 < event_count && precedes(events[child + 1], events[child]);
        if (precedes(last, events[child]))
            break;
        events[at] = events[child];
    }
    events[at] = last;
    return first;
}

static void hand_over(struct vb_schedule *schedule)
{
    CHECK_EQ(swapcontext(&VB_CONTAINER(schedule, struct rank, schedule)->builder, &scheduler), 0);
}

static int host_of(int index)
{
    if (current->host_of || !current->host_size)
        return current->host_of ? current->host_of[index] : index;
    int hosts = (current->size + current->host_size - 1) / current->host_size;
    return current->hosts_rotate ? index % hosts : index / current->host_size;
}

static int host_label(const void *first_of_group, int rank)
{
    return host_of((int)(intptr_t)first_of_group + rank);
}

static struct vb_hosts hosts_of(int first, int rank, int size)
{
    int each = (int)vb_max(current->host_size, 1);
    if (current->spans_jobs)
        return vb_hosts_assumed(rank, size);
    if (current->host_of || current->hosts_rotate || first % each)
        return vb_hosts_find(rank, size, host_label, (void *)(intptr_t)first);
    return vb_hosts_in_blocks(rank, size, each);
}

static struct vb_comm_layout layout_of(int index)
{
    int low = current->low_size, first = index < low ? 0 : low;
    struct vb_comm_layout layout = {.rank = index - first,
                                    .size = index < low ? low : current->size - low,
                                    .is_low = index < low,
                                    .spans_jobs = current->spans_jobs};
    layout.remote_size = current->size - layout.size;
    layout.hosts = hosts_of(first, layout.rank, layout.size);
    if (low)
        layout.remote_hosts = hosts_of(low - first, -1, layout.remote_size);
    return layout;
}

static void plan_collective(struct rank *rank, int index)
{
    struct vb_coll_call call = current->call_of(index);
    enum vb_algorithm taken = vb_plan(&rank->schedule, &rank->layout, &call, current->wanted);
    CHECK(current->taken == VB_AUTO || current->taken == taken);
    current->taken = taken;
}

static void finish(struct rank *rank)
{
    rank->finished = true;
    vb_schedule_clear(&rank->schedule);
    vb_hosts_clear(&rank->layout.hosts);
    vb_hosts_clear(&rank->layout.remote_hosts);
}

static void build(void)
{
    struct rank *rank = running;
    struct vb_team team = vb_group_team(&rank->schedule, &rank->layout);
    if (current->plan)
        current->plan(&team);
    else
        plan_collective(rank, (int)(rank - ranks));
    CHECK(!rank->schedule.out_of_memory);
    rank->built = true;
}

static int index_of_peer(const struct rank *rank, int peer)
{
    CHECK(peer >= 0 && peer < current->size);
    int first_of_group = (int)(rank - ranks) - rank->layout.rank;
    return (first_of_group + peer) % current->size;
}

static void move(struct vb_items to, struct vb_items from)
{
    CHECK_EQ(vb_items_bytes(to), vb_items_bytes(from));
    if (!current->network)
        vb_copy(to.buffer, to.count, to.type, from.buffer, from.count, from.type);
}

// Of an eager message's first fragment, or its last: the copies that the wire cannot hide.
static double fragment_bytes(const struct message *message)
{
    return fmin(message->bytes, VB_FRAGMENT);
}

// Once both ends are posted. Its control packets are too small to queue at a port.
static void start_rendezvous(struct message *message)
{
    double sent = message->send.posted, posted = message->receive.posted;
    double answered = network.latency + 2 * network.overhead; // A packet is taken and acted on.
    if (message->is_second || sent + network.latency < message->polled) {
        message->protocol = READ;
        add_event(message, fmax(posted, sent + answered) + network.latency);
    } else {
        message->protocol = WRITE;
        add_event(message, fmax(sent + network.overhead, posted + answered));
    }
}

// The message that the other end has begun, or else a new one.
static struct message *match(struct rank *sender, struct rank *receiver, bool is_send)
{
    struct vb_list *others = is_send ? &receiver->early_receives : &receiver->early_sends;
    VB_LIST_EACH (link, others) {
        struct message *message = VB_CONTAINER(link, struct message, unmatched);
        if (message->sender == sender) {
            vb_list_detach(link);
            return message;
        }
    }
    struct message *message = vb_pool_get(&messages, sizeof *message);
    *message = (struct message){.sender = sender, .receiver = receiver};
    vb_list_append(is_send ? &receiver->early_sends : &receiver->early_receives,
                   &message->unmatched);
    return message;
}

static void post_send(struct rank *rank, struct message *message, bool is_eager)
{
    rank->now += network.overhead;
    if (is_eager) {
        add_event(message, rank->now + fragment_bytes(message) * network.per_eager_byte);
        rank->now += message->bytes * network.per_eager_byte;
    } else {
        vb_list_append(&rank->sends, &message->send.started);
        message->waits_left++;
        rank->under_way++;
    }
    message->send.posted = rank->now;
}

static void post_receive(struct rank *rank, struct message *message, bool is_eager)
{
    if (!is_eager) {
        rank->now += network.overhead; // For the offer, or the read.
        VB_LIST_EACH (link, &rank->receives)
            message->is_second |=
                VB_CONTAINER(link, struct message, receive.started)->sender == message->sender;
    }
    vb_list_append(&rank->receives, &message->receive.started);
    message->waits_left++;
    rank->under_way += !message->has_arrived;
    message->receive.posted = rank->now;
    message->polled = rank->polled;
}

static void start_message(struct rank *rank, const struct vb_action *step)
{
    bool is_send = step->kind == VB_DO_SEND;
    struct rank *peer = &ranks[index_of_peer(rank, step->peer)];
    struct message *message = is_send ? match(rank, peer, true) : match(peer, rank, false);
    struct vb_items data = is_send ? step->from : step->to;
    CHECK_GT(vb_items_bytes(data), 0);
    bool is_eager = vb_items_bytes(data) <= network.eager_limit;
    message->bytes = (double)vb_items_bytes(data);
    (is_send ? &message->send : &message->receive)->data = data;
    (is_send ? post_send : post_receive)(rank, message, is_eager);
    if (!vb_list_is_empty(&message->unmatched))
        return;
    move(message->receive.data, message->send.data);
    if (!is_eager)
        start_rendezvous(message);
}

// Returns when the message's turn begins.
static double occupy_port(double *free_at, struct event event)
{
    double start = fmax(event.time, *free_at);
    *free_at = start + fmax(network.gap, event.message->bytes * network.per_byte);
    return start;
}

static void note_arrival(struct rank *rank)
{
    if (--rank->under_way == 0)
        vb_list_append(&runnable, &rank->runnable);
}

static void handle(struct event event)
{
    struct message *message = event.message;
    if (!message->has_left) {
        message->has_left = true;
        add_event(message, occupy_port(&message->sender->send_port_free, event) + network.latency);
        return;
    }
    message->has_arrived = true;
    message->first_byte = occupy_port(&message->receiver->receive_port_free, event);
    message->last_byte = message->first_byte + message->bytes * network.per_byte;
    if (message->protocol == EAGER) // The sender's copy may be slower than the wire.
        message->last_byte =
            fmax(message->last_byte, message->send.posted + network.latency +
                                         fragment_bytes(message) * network.per_byte);
    else
        note_arrival(message->sender);
    if (message->receive.data.type)
        note_arrival(message->receiver);
}

static double end_of_receive(const struct message *message, double now)
{
    if (message->protocol != EAGER)
        return fmax(now, message->last_byte) + network.overhead;
    int copies = message->first_byte < message->polled ? 2 : 1;
    return fmax(now + copies * message->bytes * network.per_eager_byte,
                message->last_byte + fragment_bytes(message) * network.per_eager_byte) +
           network.overhead;
}

// The adapter acknowledges a write. After a read, the receiver's processor sends a FIN.
static double end_of_send(const struct message *message)
{
    return message->last_byte + network.latency +
           (message->protocol == READ ? 3 : 1) * network.overhead;
}

static void release(struct message *message, struct end *end)
{
    vb_list_remove(&end->started);
    if (--message->waits_left == 0)
        vb_pool_put(&messages, message);
}

static void end_messages(struct rank *rank)
{
    if (vb_list_is_empty(&rank->receives) && vb_list_is_empty(&rank->sends))
        return;
    VB_LIST_EACH (link, &rank->receives) {
        struct message *message = VB_CONTAINER(link, struct message, receive.started);
        rank->now = end_of_receive(message, rank->now);
        release(message, &message->receive);
    }
    VB_LIST_EACH (link, &rank->sends) {
        struct message *message = VB_CONTAINER(link, struct message, send.started);
        rank->now = fmax(rank->now, end_of_send(message));
        release(message, &message->send);
    }
    rank->polled = rank->now;
}

static void take_step(struct rank *rank, const struct vb_action *step)
{
    if (step->kind == VB_DO_SEND || step->kind == VB_DO_RECEIVE) {
        start_message(rank, step);
    } else if (step->kind == VB_DO_WAIT) {
        end_messages(rank);
    } else if (step->kind == VB_DO_PLAN) {
        CHECK(!current->network);
        void (*drain)(struct vb_schedule *) = rank->schedule.drain;
        rank->schedule.drain = NULL; // The builder's coroutine is not running.
        vb_schedule_complete(&rank->schedule, rank->next - 1, true);
        rank->schedule.drain = drain;
    } else if (step->kind == VB_DO_CALL) {
        rank->now += (double)step->from.count * network.per_local_byte;
        if (!current->network)
            CHECK_EQ(step->function(step), MPI_SUCCESS);
    } else {
        CHECK(step->kind == VB_DO_COPY || step->kind == VB_DO_COMBINE);
        rank->now += (double)vb_items_bytes(step->to) * network.per_local_byte;
        if (step->kind == VB_DO_COPY)
            move(step->to, step->from);
        else if (!current->network)
            vb_op_combine(rank->schedule.op, step->from.buffer, step->right, step->to.buffer,
                          step->to.count, step->to.type);
    }
}

// Until the rank must wait, or is finished.
static void run(struct rank *rank)
{
    struct vb_schedule *schedule = &rank->schedule;
    running = rank;
    while (rank->next < schedule->count || !rank->built) {
        if (rank->next == schedule->count) {
            rank->next = schedule->count = 0;
            CHECK_EQ(swapcontext(&scheduler, &rank->builder), 0);
        } else if (schedule->steps[rank->next].kind == VB_DO_WAIT && rank->under_way) {
            return;
        } else {
            take_step(rank, &schedule->steps[rank->next++]);
        }
    }
    CHECKF(vb_list_is_empty(&rank->sends) && vb_list_is_empty(&rank->receives),
           "a schedule ends with a message under way");
    current->nanoseconds = fmax(current->nanoseconds, rank->now);
    finish(rank);
}

static void prepare(struct rank *rank, char *stack)
{
    rank->layout = layout_of((int)(rank - ranks));
    rank->schedule =
        (struct vb_schedule){.spares = &spares, .drain = hand_over, .dry = current->network};
    vb_list_init(&rank->early_sends);
    vb_list_init(&rank->early_receives);
    vb_list_init(&rank->sends);
    vb_list_init(&rank->receives);
    vb_list_append(&runnable, &rank->runnable);
    CHECK_EQ(getcontext(&rank->builder), 0);
    rank->builder.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    rank->builder.uc_link = &scheduler;
    makecontext(&rank->builder, build, 0);
}

void simulate(struct simulation *simulation)
{
    static char *stacks;
    static int stack_count;
    if (simulation->size > stack_count) {
        free(stacks);
        stack_count = simulation->size;
        stacks = test_alloc(stack_count * STACK_BYTES);
    }
    current = simulation;
    current->taken = VB_AUTO;
    current->nanoseconds = 0;
    network = current->network ? *current->network : (struct network){0};
    ranks = test_alloc(current->size * sizeof *ranks);
    vb_list_init(&runnable);
    for (int index = 0; index < current->size; index++)
        prepare(&ranks[index], stacks + index * STACK_BYTES);
    while (!vb_list_is_empty(&runnable) || event_count) {
        if (vb_list_is_empty(&runnable)) {
            handle(take_event());
            continue;
        }
        struct rank *rank = VB_CONTAINER(runnable.next, struct rank, runnable);
        vb_list_detach(&rank->runnable);
        run(rank);
    }
    for (int index = 0; index < current->size; index++)
        CHECKF(ranks[index].finished, "rank %d is deadlocked", index);
    free(ranks);
}

// A message that tells sizes.
struct note {
    struct vb_list link;
    struct rank *sender;
    int64_t size;
    char bytes[];
};

static bool take_note(struct rank *rank, const struct vb_action *step)
{
    VB_LIST_EACH (link, &rank->early_sends) {
        struct note *note = VB_CONTAINER(link, struct note, link);
        if (note->sender != &ranks[index_of_peer(rank, step->peer)])
            continue;
        move(step->to, (struct vb_items){note->bytes, note->size, vb_type_byte});
        vb_list_remove(link);
        free(note);
        return true;
    }
    return false;
}

static void send_note(struct rank *rank, const struct vb_action *step)
{
    struct rank *receiver = &ranks[index_of_peer(rank, step->peer)];
    CHECKF(receiver->built && !receiver->finished, "sizes go to a rank that is not measured");
    struct note *note = test_alloc(sizeof *note + vb_items_bytes(step->from));
    *note = (struct note){.sender = rank, .size = vb_items_bytes(step->from)};
    move((struct vb_items){note->bytes, note->size, vb_type_byte}, step->from);
    vb_list_append(&receiver->early_sends, &note->link);
}

// Until its schedule is complete, or it must wait. False if it took no step.
static bool learn_sizes(struct rank *rank)
{
    int before = rank->next;
    while (rank->schedule.is_incomplete) {
        const struct vb_action *step = &rank->schedule.steps[rank->next];
        if (step->kind == VB_DO_RECEIVE && !take_note(rank, step))
            break;
        rank->next++;
        if (step->kind == VB_DO_SEND)
            send_note(rank, step);
        else if (step->kind != VB_DO_RECEIVE && step->kind != VB_DO_WAIT)
            take_step(rank, step);
    }
    return rank->next > before;
}

// `last_met` is, by rank, the last who was found to talk to it.
static void add_to_load(struct rank *rank, struct rank **last_met, struct load *load)
{
    const struct vb_schedule *schedule = &rank->schedule;
    int index = (int)(rank - ranks);
    int64_t peers = 0, remote_peers = 0, sent = 0;
    for (const struct vb_action *step = schedule->steps; step < schedule->steps + schedule->count;
         step++) {
        bool is_send = step->kind == VB_DO_SEND;
        if (!is_send && step->kind != VB_DO_RECEIVE)
            continue;
        int peer = index_of_peer(rank, step->peer);
        int64_t bytes = vb_items_bytes(is_send ? step->from : step->to);
        uint64_t pair = (uint64_t)(is_send ? index : peer) << 32 | (is_send ? peer : index);
        load->imbalance += (is_send ? 1 : -1) * rng_mix(rng_mix(pair) + bytes);
        sent += is_send ? bytes : 0;
        peers += last_met[peer] != rank;
        remote_peers += last_met[peer] != rank && host_of(peer) != host_of(index);
        last_met[peer] = rank;
    }
    load->ranks++;
    load->peers = vb_max(load->peers, peers);
    load->remote_peers = vb_max(load->remote_peers, remote_peers);
    load->sent_bytes = vb_max(load->sent_bytes, sent);
    load->memory = vb_max(load->memory, schedule->scratch_bytes +
                                            schedule->capacity * (int64_t)sizeof *schedule->steps);
    finish(rank);
}

void measure(struct simulation *simulation, int first, int count, bool checks, struct load *load)
{
    current = simulation;
    ranks = test_alloc(current->size * sizeof *ranks);
    struct rank **last_met = test_alloc(current->size * sizeof(struct rank *));
    for (int index = first; index < first + count; index++) {
        struct rank *rank = &ranks[index];
        *rank = (struct rank){.schedule = {.spares = &spares, .dry = true},
                              .layout = layout_of(index),
                              .built = true};
        vb_list_init(&rank->early_sends);
        struct vb_coll_call call = current->call_of(index);
        if (checks)
            vb_plan_check(&rank->schedule, &rank->layout, &call, VB_BLOCKING);
        else
            plan_collective(rank, index);
        if (!rank->schedule.is_incomplete)
            add_to_load(rank, last_met, load);
    }
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (struct rank *rank = ranks + first; rank < ranks + first + count; rank++) {
            if (rank->finished)
                continue;
            has_moved |= learn_sizes(rank);
            if (!rank->schedule.is_incomplete)
                add_to_load(rank, last_met, load);
        }
    }
    for (int index = first; index < first + count; index++)
        CHECKF(ranks[index].finished, "rank %d never learns its sizes", index);
    free(last_met);
    free(ranks);
}
