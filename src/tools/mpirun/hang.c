// The report on a hung job: what each rank is doing, and who waits for whom in a circle.
#include "tools/mpirun/controller.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include "util/memory.h"
#include <string.h>

#define TIME_TO_CATCH_UP (100 * VB_MILLISECOND) // With what agents hold back.
#define TIME_TO_ANSWER (3 * VB_SECOND)

// Past this many ranks, only those in the cycle or unlike those before them are shown.
enum { MOST_SHOWN = 32, MOST_PEERS_SHOWN = 8 };

struct hang_report {
    char *call, *lines;
    bool any_source;
    struct rank **awaited;
    int awaited_count, external_count;

    enum { UNSEEN, ON_PATH, DONE } mark;
    int next_awaited;
    struct rank *came_from;
    bool in_cycle;
};

static void finish(void);

static struct timer deadline = {.expire = finish};
static void (*afterwards)(void);
static int unanswered;

#define EACH_RUNNING_RANK(each)                                                                    \
    for (struct job **job = jobs; job < jobs + job_count; job++)                                   \
        for (struct rank * (each) = (*job)->ranks; (each) < (*job)->ranks + (*job)->size;          \
             (each)++)                                                                             \
            if (!(each)->has_ended)

static bool is_starting(const struct rank *rank)
{
    return rank->has_entered_init ? !rank->job->is_initialized
                                  : rank->in_use && !rank->has_published;
}

static void ask(void)
{
    unanswered = 0;
    EACH_RUNNING_RANK (rank)
        unanswered += rank->is_asked = rank->in_use && !is_starting(rank);
    struct vb_bytes message = branches_begin(TO_DESCRIBE, EVERY);
    branches_send(&message);
    loop_set_timer(&deadline, unanswered ? TIME_TO_ANSWER : 0);
}

void hang_ask(void (*then)(void))
{
    static struct timer catching_up = {.expire = ask};
    if (then)
        afterwards = then;
    if (deadline.deadline || catching_up.deadline)
        return;
    hosts_hurry();
    loop_set_timer(&catching_up, TIME_TO_CATCH_UP);
}

static struct rank *read_name(struct vb_reader *message)
{
    uint64_t id = (uint64_t)vb_wire_get(message);
    int64_t number = vb_wire_get(message);
    vb_wire_get(message);
    for (int index = 0; index < job_count; index++)
        if (jobs[index]->id == id && number >= 0 && number < jobs[index]->size)
            return &jobs[index]->ranks[number];
    return NULL;
}

void hang_take_report(struct rank *rank, struct vb_reader *message)
{
    if (!deadline.deadline || !rank->is_asked || rank->report)
        return;
    struct hang_report *report = rank->report = VB_NEW(struct hang_report);
    report->call = vb_format("%s", vb_wire_get_text(message));
    report->lines = vb_format("%s", vb_wire_get_text(message));
    report->any_source = vb_wire_get(message);
    int count = vb_wire_get_below(message, message->end - message->next + 1);
    report->awaited = vb_alloc_zeroed((size_t)count, sizeof(struct rank *));
    for (int index = 0; index < count; index++) {
        struct rank *awaited = read_name(message);
        if (awaited)
            report->awaited[report->awaited_count++] = awaited;
        report->external_count += !awaited;
    }
    if (--unanswered == 0)
        loop_set_timer(&deadline, 0);
}

static void print_short_name(struct vb_bytes *text, const struct rank *rank)
{
    vb_bytes_print(text, "rank %d", rank->number);
    if (rank->job->number)
        vb_bytes_print(text, " of job %d", rank->job->number);
}

// Depth first, without recursion: a chain may be as long as the job. Returns a rank in a cycle,
// with `came_from` leading backwards round it, or NULL.
static struct rank *search_from(struct rank *rank)
{
    while (rank) {
        struct hang_report *report = rank->report;
        report->mark = ON_PATH;
        if (report->next_awaited == report->awaited_count) {
            report->mark = DONE;
            rank = report->came_from;
            continue;
        }
        struct rank *next = report->awaited[report->next_awaited++];
        if (!next->report || next->report->mark == DONE)
            continue;
        next->report->came_from = rank;
        if (next->report->mark == ON_PATH)
            return next;
        rank = next;
    }
    return NULL;
}

static struct rank *find_cycle(void)
{
    struct rank *found = NULL;
    EACH_RUNNING_RANK (rank)
        if (!found && rank->report && rank->report->mark == UNSEEN)
            found = search_from(rank);
    for (struct rank *rank = found; rank && !rank->report->in_cycle; rank = rank->report->came_from)
        rank->report->in_cycle = true;
    return found;
}

static void say_cycle(struct rank *first)
{
    struct vb_bytes text = {0};
    print_short_name(&text, first);
    int length = 0;
    struct rank *rank = first;
    do {
        rank = rank->report->awaited[rank->report->next_awaited - 1];
        if (++length > MOST_SHOWN && rank != first)
            continue;
        vb_bytes_print(&text, length == 1                ? " waits for "
                              : length <= MOST_SHOWN + 1 ? ", which waits for "
                                                         : ", and so on back to ");
        print_short_name(&text, rank);
    } while (rank != first);
    say("wait cycle: %s. Unless one of them is only slow, this is a deadlock: reorder the calls, "
        "or use MPI_Sendrecv or nonblocking ones.",
        vb_bytes_text(&text));
    vb_bytes_free(&text);
}

static void print_awaited(struct vb_bytes *text, const struct hang_report *report)
{
    const char *separator = ", waiting for ";
    for (int index = 0; index < vb_min(report->awaited_count, MOST_PEERS_SHOWN); index++) {
        const struct rank *peer = report->awaited[index];
        vb_bytes_print(text, "%s", separator);
        print_short_name(text, peer);
        vb_bytes_print(text, "%s", peer->has_ended ? " (which has exited)" : "");
        separator = ", ";
    }
    int others = (int)vb_max(report->awaited_count - MOST_PEERS_SHOWN, 0) + report->external_count;
    if (others)
        vb_bytes_print(text, "%s%d other process%s", separator, others, others > 1 ? "es" : "");
    if (report->any_source)
        vb_bytes_print(text, "%sany source", others ? ", " : separator);
}

static void print_state(struct vb_bytes *text, const struct rank *rank)
{
    const struct hang_report *report = rank->report;
    if (report && *report->call)
        vb_bytes_print(text, "is in %s", report->call);
    else
        vb_bytes_print(text, "%s",
                       report                 ? "is outside MPI"
                       : rank->awaits_restart ? "waits to start MPI in its next program"
                       : is_starting(rank)    ? "is in MPI_Init"
                       : !rank->has_used      ? "has not called MPI_Init or MPI_Session_init"
                       : !rank->in_use        ? "has called MPI_Finalize"
                                              : "does not answer: it may be stopped");
}

static void say_rank(const struct rank *rank, struct vb_bytes *text)
{
    const char *lines = rank->report ? rank->report->lines : "";
    if (rank->report)
        print_awaited(text, rank->report);
    vb_bytes_print(text, ".");
    for (size_t length; (length = strcspn(lines, "\n")); lines += length + (lines[length] != '\0'))
        vb_bytes_print(text, "\n    %.*s", (int)length, lines);
    say("%s %s", rank_text(rank).text, vb_bytes_text(text));
}

static void say_ranks(void)
{
    struct vb_map states = {0};
    int shown = 0, shown_in_cycle = 0, hidden = 0;
    EACH_RUNNING_RANK (rank) {
        struct vb_bytes text = {0};
        print_state(&text, rank);
        bool is_new = !store_get(&states, vb_bytes_text(&text));
        store_put(&states, vb_bytes_text(&text), "");
        bool in_cycle = rank->report && rank->report->in_cycle && shown_in_cycle++ < MOST_SHOWN;
        if (shown++ < MOST_SHOWN || is_new || in_cycle)
            say_rank(rank, &text);
        else
            hidden++;
        vb_bytes_free(&text);
    }
    if (hidden)
        say("%d more ranks are in the same calls as those above.", hidden);
    store_clear(&states);
}

static void forget(struct rank *rank)
{
    if (!rank->report)
        return;
    free(rank->report->call);
    free(rank->report->lines);
    free(rank->report->awaited);
    free(rank->report);
    rank->report = NULL;
}

static void finish(void)
{
    struct rank *in_cycle = find_cycle();
    say_ranks();
    if (in_cycle)
        say_cycle(in_cycle);
    for (int number = 0; number < job_count; number++)
        for (int index = 0; index < jobs[number]->size; index++)
            forget(&jobs[number]->ranks[index]);
    if (afterwards)
        afterwards();
}
