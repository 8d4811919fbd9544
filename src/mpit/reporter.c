#include "mpit/reporter.h"
#include "boot/boot.h"
#include "mpit/trace.h"
#include "p2p/packet.h"
#include "p2p/progress.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"

// After a packet, the next is likely soon. A yield would give a thread that computes on this core a
// whole time slice.
#define BUSY_TIME (2 * VB_MILLISECOND)
#define SHORT_NAP VB_MICROSECOND
#define LONG_NAP VB_MILLISECOND
// Clocks must agree to within a message's latency, which is shorter than any wake-up.
#define SPIN_FOR_CLOCK (100 * VB_MICROSECOND)

#define CALLS_PER_TIMEOUT 4

struct report_header {
    int64_t argument;
    int32_t ending_rank;
    uint8_t cause, question, is_final;
    enum report_part { QUESTION, SOME_ANSWER, END_OF_ANSWER } part : 8;
};
_Static_assert(sizeof(struct report_header) == 16, "on the wire");

int64_t vb_report_timeout = 2 * VB_SECOND;
VB_SETTING(vb_report_timeout, "REPORT_TIMEOUT", VB_DURATION, .min = VB_MILLISECOND,
           .help = "When a job is ended early, how long a rank may be silent before the statistics "
                   "and the trace are made without it.");

struct vb_ending vb_ending;
struct vb_gathering vb_early_gathering = {.leader = -1}, vb_final_gathering = {.leader = -1};
void (*vb_asked_early)(void);

static int64_t busy_at, spin_until;

struct vb_reporter *vb_reporter_for(struct vb_gathering *gathering, int rank)
{
    struct vb_reporter *reporter = vb_map_get(&gathering->reporters, vb_key(rank));
    if (!reporter) {
        reporter = VB_NEW(struct vb_reporter);
        *reporter = (struct vb_reporter){.gathering = gathering, .rank = rank};
        vb_map_put(&gathering->reporters, vb_key(rank), reporter);
    }
    return reporter;
}

static void take_answer(struct vb_reporter *reporter, const struct report_header *header,
                        const void *bytes, size_t size)
{
    if (header->question != reporter->question)
        return;
    vb_bytes_append(&reporter->answer, bytes, size);
    reporter->is_answered = header->part == END_OF_ANSWER;
}

static void say(struct vb_reporter *to, struct report_header header, const char *bytes, size_t size)
{
    header.cause = vb_ending.cause;
    header.ending_rank = vb_ending.rank;
    header.is_final = to->gathering == &vb_final_gathering;
    busy_at = vb_now();
    if (header.question == VB_ASK_TIME && header.argument)
        spin_until = busy_at + SPIN_FOR_CLOCK;
    vb_packet_send(vb_peer_get(to->rank), VB_PACKET_REPORT, &header, sizeof header, bytes, size,
                   true);
}

static void answer(struct vb_reporter *to, enum vb_question question, const char *bytes,
                   size_t size)
{
    struct report_header header = {.question = question, .part = END_OF_ANSWER};
    if (to->rank == vb_boot.rank) {
        take_answer(to, &header, bytes, size);
        return;
    }
    do {
        size_t share =
            size ? vb_packet_share(vb_peer_get(to->rank), sizeof header, (int64_t)size) : 0;
        header.part = share < size ? SOME_ANSWER : END_OF_ANSWER;
        say(to, header, bytes, share);
        bytes += share;
        size -= share;
    } while (size);
}

static void give_figures(struct vb_reporter *to)
{
    const struct vb_gathering *gathering = to->gathering;
    if (!to->wants_figures || !gathering->has_offered)
        return;
    to->wants_figures = false;
    answer(to, VB_ASK_FIGURES, vb_bytes_front(&gathering->offered),
           vb_bytes_size(&gathering->offered));
}

void vb_gathering_offer(struct vb_gathering *gathering, struct vb_bytes answer)
{
    gathering->offered = answer;
    gathering->has_offered = true;
    size_t position = 0;
    for (struct vb_reporter *reporter; (reporter = vb_map_next(&gathering->reporters, &position));)
        give_figures(reporter);
}

static void take_question(struct vb_reporter *from, enum vb_question question, int64_t argument)
{
    if (question == VB_ASK_FIGURES) {
        from->wants_figures = true;
        answer(from, VB_ASK_PRESENCE, "", 0);
        give_figures(from);
    } else if (question == VB_ASK_TIME) {
        int64_t now = vb_now();
        spin_until = argument ? now + SPIN_FOR_CLOCK : 0;
        answer(from, question, (char *)&now, sizeof now);
    } else if (question == VB_ASK_TOTALS) {
        struct vb_trace_totals totals = vb_trace_totals();
        answer(from, question, (char *)&totals, sizeof totals);
    } else if (question == VB_ASK_CHUNK) {
        struct vb_trace_record *records = vb_alloc(VB_TRACE_CHUNK * sizeof *records);
        answer(from, question, (char *)records, vb_trace_read(argument, records));
        free(records);
    } else {
        if (question == VB_ASK_TO_FOLLOW)
            from->gathering->leader = from->rank;
        if (question == VB_ASK_TO_END)
            from->gathering->is_over = from->has_ended = true;
        answer(from, question, "", 0);
    }
}

static void receive(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    const struct report_header *header = bytes;
    if (from->id >= vb_boot.size || header->cause > VB_BY_EXIT || header->question > VB_ASK_CHUNK) {
        vb_peer_reject(from, "a packet that is part of no report");
        return;
    }
    struct vb_gathering *gathering = header->is_final ? &vb_final_gathering : &vb_early_gathering;
    if (!vb_ending.cause)
        vb_ending = (struct vb_ending){header->cause, header->ending_rank};
    if (gathering->is_abandoned || (vb_slow_flags() & VB_SLOW_CLOSED))
        return;
    struct vb_reporter *reporter = vb_reporter_for(gathering, from->id);
    reporter->heard_at = busy_at = vb_now();
    reporter->asked_at = 0;
    if (header->part != QUESTION) {
        take_answer(reporter, header, header + 1, size - sizeof *header);
        return;
    }
    take_question(reporter, header->question, header->argument);
    if (gathering->is_over && !reporter->has_ended && reporter->question != VB_ASK_TO_END)
        vb_reporter_ask(reporter, VB_ASK_TO_END, 0); // It has come late.
    if (!header->is_final && vb_asked_early)
        vb_asked_early();
}

// A rank can be asked before its MPI_Init has returned.
__attribute__((constructor)) static void listen(void)
{
    vb_packet_listen_exclusively(VB_PACKET_REPORT, receive, sizeof(struct report_header));
}

static void send_question(struct vb_reporter *reporter, enum vb_question question, int64_t argument)
{
    reporter->asked_at = reporter->asked_at ?: vb_now();
    say(reporter, (struct report_header){.question = question, .argument = argument}, NULL, 0);
}

void vb_reporter_ask(struct vb_reporter *reporter, enum vb_question question, int64_t argument)
{
    vb_bytes_consume(&reporter->answer, vb_bytes_size(&reporter->answer));
    reporter->question = question;
    reporter->is_answered = false;
    if (reporter->rank == vb_boot.rank)
        take_question(reporter, question, argument);
    else
        send_question(reporter, question, argument);
}

// A failed peer is closed once all that came from it has been delivered.
bool vb_reporter_is_silent(const struct vb_reporter *reporter)
{
    return vb_peer_get(reporter->rank)->is_closed ||
           (vb_ending.cause && reporter->asked_at &&
            vb_now() - reporter->asked_at > vb_report_timeout);
}

// One whose answer takes long shows meanwhile that it lives.
static bool keep_in_touch(struct vb_reporter *reporter)
{
    if (vb_reporter_is_silent(reporter))
        return false;
    if (!reporter->asked_at &&
        vb_now() - reporter->heard_at > vb_report_timeout / CALLS_PER_TIMEOUT)
        send_question(reporter, VB_ASK_PRESENCE, 0);
    return true;
}

// As the progress thread would, since the program's callbacks must not run on a thread of ours.
static void make_progress(void)
{
    struct timespec nap = vb_timespec(vb_now() - busy_at > BUSY_TIME ? LONG_NAP : SHORT_NAP);
    if (vb_now() >= spin_until) {
        vb_unlock();
        nanosleep(&nap, NULL);
        vb_lock();
    }
    vb_progress_thread.holds_lock = true;
    vb_serve_events();
    vb_progress_everywhere();
    vb_progress_thread.holds_lock = false;
}

static bool is_awaited(struct vb_reporter *reporter)
{
    const struct vb_gathering *gathering = reporter->gathering;
    return !reporter->is_answered && !reporter->has_ended && !gathering->is_abandoned &&
           (!gathering->is_over || reporter->question == VB_ASK_TO_END) && keep_in_touch(reporter);
}

void vb_reporters_await(struct vb_reporter *const *reporters, size_t count)
{
    for (;; make_progress()) {
        bool awaits = false;
        for (size_t index = 0; index < count; index++)
            awaits |= is_awaited(reporters[index]);
        if (!awaits)
            return;
    }
}

void vb_reporter_follow(struct vb_reporter *reporter)
{
    const struct vb_gathering *gathering = reporter->gathering;
    while (!gathering->is_over && !gathering->is_abandoned && keep_in_touch(reporter))
        make_progress();
}
