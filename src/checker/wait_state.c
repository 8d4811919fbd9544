#include "checker/wait_state.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "checker/idle_threads.h"
#include "checker/operation.h"
#include "coll/queues.h"
#include "generated/calls.h"
#include "osc/am.h"
#include "p2p/explain.h"
#include "p2p/notes.h"
#include "shm/datagram.h"
#include "util/clock.h"

#define MOST_THREADS 1024

struct waiting_threads {
    struct vb_report report; // First, since that is what the visitor gets.
    pid_t ids[MOST_THREADS];
    int count;
    int64_t latest_start;
    uint64_t waits;
    bool joins;
};

// A question that waits for its pings to come back, and then for a thread of the program.
struct flushed_question {
    struct vb_peer *asker;
    uint64_t question, number;
    int pings;
    struct vb_deferred_call deferred;
};

static struct vb_map flushes;
static bool is_silent;

static void add_thread(const struct vb_waiting_thread *thread, struct vb_report *report)
{
    struct waiting_threads *threads = (struct waiting_threads *)report;
    if (threads->count < MOST_THREADS)
        threads->ids[threads->count++] = thread->id;
    threads->latest_start = vb_max(threads->latest_start, thread->since);
    threads->waits += thread->waits;
    threads->joins |= vb_call_joins(thread->function);
}

int64_t vb_waiting_time(void)
{
    struct waiting_threads threads = {0};
    vb_each_waiting_thread(add_thread, &threads.report);
    return threads.count ? vb_now_roughly() - threads.latest_start : -1;
}

// Tasks other than collectives, such as those of files, may end by themselves.
static bool has_work_of_its_own(int64_t *collectives)
{
    VB_EACH_ENDPOINT (endpoint) {
        *collectives += endpoint->coll ? endpoint->coll->suspended : 0;
        if (endpoint->coll && !vb_list_is_empty(&endpoint->coll->ready))
            return true;
        VB_LIST_EACH (link, &endpoint->tasks)
            if (!endpoint->coll || link != &endpoint->coll->advancing.link)
                return true;
    }
    return vb_datagram_delays_segment();
}

static bool knows_other_jobs(void)
{
    size_t position = 0;
    for (const struct vb_comm *comm; (comm = vb_comm_next(&position));)
        if (!vb_group_is_of_own_job(comm->group) || !vb_group_is_of_own_job(comm->remote))
            return true;
    return false;
}

static bool needs_any_rank(const struct vb_report *report)
{
    for (struct vb_reader items = vb_bytes_reader(&report->items); vb_wire_has_more(&items);
         vb_wire_get(&items), vb_wire_get(&items))
        if (vb_wire_get(&items) == VB_NEEDS_ANY_RANK)
            return true;
    return false;
}

// Whatever is in doubt counts as not blocked.
static struct vb_wait_state judge(struct waiting_threads *threads)
{
    struct vb_report *report = &threads->report;
    const struct vb_forced_wait *forced = vb_current_forced_wait();
    int64_t collectives = forced && forced->kind == VB_FORCED_COLLECTIVE ? -1 : 0;
    if (!threads->count || (threads->joins && !forced) || vb_job_has_failure() ||
        !vb_findings_are_printed() || (forced && forced->is_released) ||
        has_work_of_its_own(&collectives))
        return (struct vb_wait_state){0};
    vb_explain_waits(report);
    struct vb_wait_state state = {
        .identity = vb_hash_bytes(vb_bytes_text(&report->items), vb_bytes_size(&report->items)) +
                    threads->waits + vb_checked_calls,
        .context = report->context,
        .kind = report->kind,
        .forced = forced && !forced->is_needed ? forced->kind : VB_NOT_FORCED,
        .needs_anyone = report->guesses || report->kind == VB_WAITS_OTHERWISE || threads->count > 1,
        .relays = collectives > 0,
        .has_threads = threads->count > 1};
    for (int kind = 0; kind <= UINT8_MAX; kind++)
        *(kind == VB_PACKET_OSC_REQUEST || kind == VB_PACKET_OSC_REPLY ? &state.accesses
                                                                       : &state.packets) +=
            kind == VB_PACKET_CHECKER ? 0 : vb_packets_seen[kind];
    state.is_blocked =
        !report->is_moving && !report->awaited &&
        !((state.needs_anyone || state.relays || needs_any_rank(report)) && knows_other_jobs()) &&
        (!vb_p2p_has_threads ||
         (!vb_lock_is_wanted() &&
          vb_threads_are_idle(threads->ids, threads->count, &state.identity)));
    return state;
}

static const struct vb_site *awaited_request(const struct vb_checked_call *call)
{
    if (vb_current_forced_wait())
        return vb_current_forced_wait()->site;
    for (int at = 0; at < call->given_count; at++)
        if (call->given[at] && call->given[at]->request && call->handles.requests &&
            call->handles.requests[at] != MPI_REQUEST_NULL &&
            call->given[at]->request->state == VB_REQUEST_ACTIVE)
            return call->given[at]->site;
    return call->site;
}

// What follows "waits for rank 3".
static void put_text(struct vb_bytes *message, const struct vb_checked_call *call,
                     struct vb_report *report)
{
    struct vb_bytes text = {0};
    if (*vb_bytes_text(&report->object))
        vb_bytes_print(&text, " on %s", vb_bytes_text(&report->object));
    if (awaited_request(call) != call->site)
        vb_bytes_print(&text, ", for %s", vb_site_text(awaited_request(call)).text);
    for (const char *line = vb_bytes_text(&report->lines), *end; (end = strchr(line, '\n'));
         line = end + 1)
        vb_bytes_print(&text, "%s\n      - %.*s", line == report->lines.data ? ":" : ";",
                       (int)(end - line), line);
    vb_wire_put_text(message, vb_bytes_text(&text));
    vb_bytes_free(&text);
}

static void answer(struct vb_peer *asker, uint64_t question)
{
    if (is_silent)
        return;
    struct waiting_threads threads = {0};
    const struct vb_checked_call *call = vb_latest_open_call();
    if (call)
        vb_each_waiting_thread(add_thread, &threads.report);
    struct vb_wait_state state = judge(&threads);
    state.question = question;
    struct vb_bytes message = vb_wire_begin(VB_TOPIC_ANSWER);
    vb_wire_put_bytes(&message, &state, sizeof state);
    if (state.is_blocked && call) {
        vb_site_put(&message, call->site);
        put_text(&message, call, &threads.report);
        vb_wire_put_rest(&message, vb_bytes_reader(&threads.report.items));
    }
    vb_channel_send(asker, &message);
    vb_report_clear(&threads.report);
}

static void answer_as_caller(struct vb_deferred_call *deferred)
{
    struct flushed_question *flush = VB_CONTAINER(deferred, struct flushed_question, deferred);
    vb_endpoint_set own = vb_lock_all();
    vb_serve_events(); // Shared memory is handed over by sockets.
    answer(flush->asker, flush->question);
    free(flush);
    vb_unlock_but(own);
}

static void count_ping(struct flushed_question *flush)
{
    if (--flush->pings)
        return;
    vb_map_remove(&flushes, vb_key(flush->number));
    vb_defer(&vb_main_endpoint, &flush->deferred);
}

static void send_number(struct vb_peer *peer, enum vb_topic topic, uint64_t number)
{
    struct vb_bytes message = vb_wire_begin(topic);
    vb_wire_put(&message, (int64_t)number);
    vb_channel_send(peer, &message);
}

// Packets to one peer stay in order.
static void begin_flush(struct vb_peer *asker, uint64_t question)
{
    static uint64_t numbers;
    struct flushed_question *flush = VB_NEW(struct flushed_question);
    *flush = (struct flushed_question){asker, question, ++numbers, 1, {.run = answer_as_caller}};
    vb_map_put(&flushes, vb_key(flush->number), flush);
    VB_EACH_ENDPOINT (endpoint)
        VB_EACH_PEER_ON (peer, endpoint->index)
            if (peer->id < vb_boot.size && !peer->main->has_finalized &&
                (vb_peer_is_self(peer) || vb_peer_is_connected(peer->main) ||
                 !vb_list_is_empty(&peer->backlog))) {
                flush->pings++;
                send_number(peer, VB_TOPIC_PING, flush->number);
            }
    count_ping(flush);
}

static void hear_question(struct vb_peer *from, struct vb_reader *message)
{
    uint64_t question = (uint64_t)vb_wire_get(message);
    if (vb_wire_get(message) && !is_silent && vb_waiting_time() >= 0)
        begin_flush(from, question);
    else
        answer(from, question);
}

static void hear_ping(struct vb_peer *from, struct vb_reader *message)
{
    if (!is_silent)
        send_number(from, VB_TOPIC_PONG, (uint64_t)vb_wire_get(message));
}

static void hear_pong(VB_UNUSED struct vb_peer *from, struct vb_reader *message)
{
    struct flushed_question *flush = vb_map_get(&flushes, vb_key((uint64_t)vb_wire_get(message)));
    if (flush)
        count_ping(flush);
}

static void hear_release(VB_UNUSED struct vb_peer *from, VB_UNUSED struct vb_reader *message)
{
    vb_forced_waits_release();
}

void vb_wait_state_listen(void)
{
    vb_channel_listen(VB_TOPIC_QUESTION, hear_question);
    vb_channel_listen(VB_TOPIC_PING, hear_ping);
    vb_channel_listen(VB_TOPIC_PONG, hear_pong);
    vb_channel_listen(VB_TOPIC_RELEASE, hear_release);
}

void vb_wait_state_ask(int rank, uint64_t question, bool flushes_first)
{
    struct vb_bytes message = vb_wire_begin(VB_TOPIC_QUESTION);
    vb_wire_put(&message, (int64_t)question);
    vb_wire_put(&message, flushes_first);
    vb_channel_send(vb_peer_get(rank), &message);
}

void vb_wait_state_set_silent(bool silent)
{
    is_silent = silent;
}
