// Asking for the report on a hung job: each rank says what it waits for, and its agent reads its
// stack.
#include "tools/mpirun/hang.h"
#include "util/call_site.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/stack_tool.h"

// For what agents hold back, and for messages between ranks that were on their way.
#define TIME_TO_CATCH_UP (100 * VB_MILLISECOND)
#define TIME_TO_ANSWER (3 * VB_SECOND)
#define TIME_FOR_STACKS ((VB_STACK_TOOL_TIME + 1) * VB_SECOND)
#define TIME_BETWEEN_LOOKS (10 * VB_MILLISECOND)

static void look_for_answers(void);

static struct timer next_look = {.expire = look_for_answers};
static void (*afterwards)(void);
static int64_t began_at; // 0 between reports.

static void set_text(char **text, const char *value)
{
    free(*text);
    *text = value ? vb_format("%s", value) : NULL;
}

static void set_all_texts(struct hang_report *report, const char *value)
{
    char **texts[] = {&report->call,  &report->object, &report->awaited,
                      &report->lines, &report->stack,  &report->further_threads};
    for (size_t index = 0; index < VB_LENGTH(texts); index++)
        set_text(texts[index], value);
}

static void ask(void)
{
    EACH_RUNNING_RANK (rank) {
        rank->report = VB_NEW(struct hang_report);
        rank->report->is_asked = rank->in_use && !rank_is_starting(rank);
        set_all_texts(rank->report, "");
    }
    struct vb_bytes message = branches_begin(TO_DESCRIBE, EVERY);
    branches_send(&message);
    loop_set_timer(&next_look, TIME_BETWEEN_LOOKS);
}

void hang_ask(void (*then)(void))
{
    static struct timer catching_up = {.expire = ask};
    if (then)
        afterwards = then;
    if (began_at)
        return;
    began_at = vb_now();
    hosts_hurry();
    struct vb_bytes notice = vb_wire_begin(VB_MPIRUN_REPORT_IS_NEAR);
    ranks_tell_all(&notice);
    loop_set_timer(&catching_up, TIME_TO_CATCH_UP);
}

void hang_take_report(struct rank *rank, struct vb_reader *message)
{
    struct hang_report *report = rank->report;
    if (!report || !report->is_asked || report->has_answered)
        return;
    report->has_answered = true;
    set_text(&report->call, vb_wire_get_text(message));
    report->kind = vb_wire_get_below(message, VB_WAIT_KINDS);
    report->context = (uint64_t)vb_wire_get(message);
    set_text(&report->object, vb_wire_get_text(message));
    set_text(&report->awaited, vb_wire_get_text(message));
    set_text(&report->lines, vb_wire_get_text(message));
    report->is_lasting = vb_wire_get(message) >= vb_now() - began_at;
    report->may_go_on = vb_wire_get(message);
    vb_wire_put_rest(&report->items, *message);
}

void hang_take_stack(struct rank *rank, struct vb_reader *message)
{
    if (!rank->report)
        return;
    rank->report->has_stack = true;
    set_text(&rank->report->stack, vb_wire_get_text(message));
    set_text(&rank->report->further_threads, vb_wire_get_text(message));
}

static void forget(struct rank *rank)
{
    if (!rank->report)
        return;
    set_all_texts(rank->report, NULL);
    vb_bytes_free(&rank->report->items);
    free(rank->report->needs.ranks);
    free(rank->report->alternatives.ranks);
    free(rank->report);
    rank->report = NULL;
}

static void finish(void)
{
    struct vb_bytes text = {0};
    struct rank *in_cycle = hang_waits_connect();
    hang_print_groups(&text);
    hang_print_advice(&text, in_cycle);
    char *resolved = vb_sites_resolve(vb_bytes_text(&text));
    say_lines(resolved);
    free(resolved);
    vb_bytes_free(&text);
    hang_waits_forget();
    for (int number = 0; number < job_count; number++)
        for (int index = 0; index < jobs[number]->size; index++)
            forget(&jobs[number]->ranks[index]);
    began_at = 0;
    if (afterwards)
        afterwards();
}

static void look_for_answers(void)
{
    int64_t waited = vb_now() - began_at;
    EACH_REPORTED_RANK (rank)
        if ((rank->report->is_asked && !rank->report->has_answered && waited < TIME_TO_ANSWER) ||
            (!rank->report->has_stack && waited < TIME_FOR_STACKS))
            return loop_set_timer(&next_look, TIME_BETWEEN_LOOKS);
    finish();
}
