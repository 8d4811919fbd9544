// Each rank builds its schedule in a coroutine and hands it over in batches, because the whole
// schedules of thousands of ranks would not fit in memory.
#include "simulator.h"
#include "support/check.h"
#include "util/list.h"
#include "util/pool.h"
#include <math.h>
#include <ucontext.h>

#define STACK_BYTES (32 * VB_KIB)

// A send or a receive that no wait has ended yet.
struct message {
    struct vb_list unmatched; // At its receiver.
    struct vb_list started;   // At the rank whose step it is.
    struct rank *owner;
    int sender;
    struct vb_items data;
    bool is_send;
    double time; // When a send has left its port; when a receive has arrived.
};

struct rank {
    struct vb_schedule schedule;
    struct vb_comm_layout layout;
    ucontext_t builder;
    bool built, finished;
    int next;

    struct vb_list started, sends, receives;
    int unmatched;
    struct vb_list runnable;
    double now, send_port_free, receive_port_free;
};

static struct simulation *current;
static struct network network;
static struct rank *ranks, *running;
static struct vb_list runnable;
static struct vb_pool messages;
static struct vb_scratch_block *spares;
static ucontext_t scheduler;

static void hand_over(struct vb_schedule *schedule)
{
    CHECK_EQ(swapcontext(&VB_CONTAINER(schedule, struct rank, schedule)->builder, &scheduler), 0);
}

static int host_label(VB_UNUSED const void *context, int rank)
{
    int hosts = (current->size + current->host_size - 1) / current->host_size;
    return current->hosts_rotate ? rank % hosts : rank / current->host_size;
}

static void build(void)
{
    struct rank *rank = running;
    int index = (int)(rank - ranks);
    struct vb_hosts *hosts =
        current->host_size ? vb_hosts_new(index, current->size, host_label, NULL) : NULL;
    rank->layout.hosts = hosts;
    struct vb_coll_call call = current->call_of(index);
    enum vb_algorithm taken = vb_plan(&rank->schedule, &rank->layout, &call, current->wanted);
    CHECK(current->taken == VB_AUTO || current->taken == taken);
    CHECK(!rank->schedule.out_of_memory);
    current->taken = taken;
    vb_hosts_free(hosts);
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

static void note_match(struct rank *rank)
{
    if (--rank->unmatched == 0 && rank != running && vb_list_is_empty(&rank->runnable))
        vb_list_append(&runnable, &rank->runnable);
}

static void match(struct message *message, struct rank *receiver)
{
    struct vb_list *others = message->is_send ? &receiver->receives : &receiver->sends;
    VB_LIST_EACH (link, others) {
        struct message *other = VB_CONTAINER(link, struct message, unmatched);
        if (other->sender != message->sender)
            continue;
        struct message *send = message->is_send ? message : other;
        struct message *receive = message->is_send ? other : message;
        vb_list_remove(link);
        move(receive->data, send->data);
        receive->time = send->time + network.latency;
        note_match(send->owner);
        note_match(receive->owner);
        return;
    }
    vb_list_append(message->is_send ? &receiver->sends : &receiver->receives, &message->unmatched);
}

static double wire_time(struct vb_items data)
{
    return (double)vb_items_bytes(data) * network.per_byte;
}

static void start_message(struct rank *rank, const struct vb_action *step)
{
    bool is_send = step->kind == VB_DO_SEND;
    int peer = index_of_peer(rank, step->peer);
    struct message *message = vb_pool_get(&messages, sizeof(struct message));
    *message = (struct message){.owner = rank,
                                .sender = is_send ? (int)(rank - ranks) : peer,
                                .data = is_send ? step->from : step->to,
                                .is_send = is_send};
    CHECK_GT(vb_items_bytes(message->data), 0);
    if (is_send) {
        rank->now += network.overhead;
        double start = fmax(rank->now, rank->send_port_free);
        message->time = start + wire_time(message->data);
        rank->send_port_free = fmax(start + network.gap, message->time);
    }
    rank->unmatched++;
    vb_list_append(&rank->started, &message->started);
    match(message, is_send ? &ranks[peer] : rank);
}

static void end_messages(struct rank *rank)
{
    VB_LIST_EACH (link, &rank->started) {
        struct message *message = VB_CONTAINER(link, struct message, started);
        double done = message->time;
        if (!message->is_send) {
            double busy = fmax(network.gap, wire_time(message->data));
            done = rank->receive_port_free = fmax(done, rank->receive_port_free + busy);
        }
        rank->now = fmax(rank->now, done) + (message->is_send ? 0 : network.overhead);
        vb_list_remove(link);
        vb_pool_put(&messages, message);
    }
}

static void take_step(struct rank *rank, const struct vb_action *step)
{
    if (step->kind == VB_DO_SEND || step->kind == VB_DO_RECEIVE) {
        start_message(rank, step);
    } else if (step->kind == VB_DO_WAIT) {
        end_messages(rank);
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
        } else if (schedule->steps[rank->next].kind == VB_DO_WAIT && rank->unmatched) {
            return;
        } else {
            take_step(rank, &schedule->steps[rank->next++]);
        }
    }
    CHECKF(vb_list_is_empty(&rank->started), "a schedule ends with a message under way");
    rank->finished = true;
    current->nanoseconds = fmax(current->nanoseconds, rank->now);
    vb_schedule_clear(schedule);
}

static struct vb_comm_layout layout_of(int index)
{
    int low = current->low_size, high = current->size - low;
    if (index < low)
        return (struct vb_comm_layout){
            .rank = index, .size = low, .remote_size = high, .is_low = true};
    return (struct vb_comm_layout){.rank = index - low, .size = high, .remote_size = low};
}

static void prepare(struct rank *rank, char *stack)
{
    rank->layout = layout_of((int)(rank - ranks));
    rank->schedule =
        (struct vb_schedule){.spares = &spares, .drain = hand_over, .dry = current->network};
    rank->receive_port_free = -network.gap;
    vb_list_init(&rank->started);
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
    while (!vb_list_is_empty(&runnable)) {
        struct rank *rank = VB_CONTAINER(runnable.next, struct rank, runnable);
        vb_list_detach(&rank->runnable);
        run(rank);
    }
    for (int index = 0; index < current->size; index++)
        CHECKF(ranks[index].finished, "rank %d is deadlocked", index);
    free(ranks);
}
