#include "mpit/trace.h"
#include "core/comm.h"
#include "generated/calls.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Polls that follow each other this closely are one record.
#define POLL_GAP (100 * VB_MICROSECOND)

_Static_assert(sizeof(struct vb_trace_record) == 72, "the manual states it");

static int64_t record_limit = 1000000;
VB_SETTING(record_limit, "TRACE_LIMIT", VB_INTEGER, .min = 1,
           .help = "The most calls of each rank that a trace keeps. Later ones are left out.");

static int spool;
static const char *spool_folder;
static struct vb_trace_record *held;
static int64_t held_count;
static struct vb_trace_totals totals; // Its `records` are those in the spool.

bool vb_trace_start(void)
{
    spool_folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    char *path = vb_format("%s/verbatim-trace-XXXXXX", spool_folder);
    spool = mkostemp(path, O_CLOEXEC);
    int error = errno;
    if (spool >= 0)
        unlink(path);
    free(path);
    if (spool < 0)
        return vb_fail(false, "cannot keep the trace in %s: %s. Set TMPDIR to a writable folder.",
                       spool_folder, strerror(error));
    held = vb_alloc(VB_TRACE_CHUNK * sizeof *held);
    snprintf(totals.host_name, sizeof totals.host_name, "%s", vb_host_name());
    return true;
}

// A full disk ends the trace, not the job.
static void spill(void)
{
    ssize_t size = held_count * (ssize_t)sizeof *held;
    errno = ENOSPC;
    if (pwrite(spool, held, size, totals.records * (off_t)sizeof *held) == size) {
        totals.records += held_count;
    } else {
        vb_warn("the trace ends here, as %s takes no more: %s. Set TMPDIR to a larger disk.",
                spool_folder, strerror(errno));
        totals.dropped += held_count;
        record_limit = totals.records;
    }
    held_count = 0;
}

static uint16_t thread_number(void)
{
    static uint16_t threads;
    static _Thread_local uint16_t number;
    return number ? number : (number = ++threads);
}

static bool repeats(const struct vb_trace_record *last, const struct vb_trace_record *record)
{
    return last->function == record->function && last->thread == record->thread &&
           record->start - last->end < POLL_GAP && last->repeats < UINT32_MAX && !record->error &&
           vb_call_polls(record->function);
}

void vb_trace_add(const struct vb_observation *call, int64_t start, int64_t end, int error)
{
    bool has_comm = call->owner && call->owner->kind == VB_KIND_COMM;
    struct vb_trace_record record = {
        .start = start,
        .end = end,
        .bytes = {call->bytes[0], call->bytes[1]},
        .ranks = {call->ranks[0], call->ranks[1]},
        .tags = {call->tags[0], call->tags[1]},
        .context = has_comm ? ((const struct vb_comm *)call->owner)->context + 1 : 0,
        .function = call->function,
        .thread = thread_number(),
        .error = error};
    if (held_count > 0 && repeats(&held[held_count - 1], &record)) {
        held[held_count - 1].repeats++;
        held[held_count - 1].end = end;
        return;
    }
    if (held_count == VB_TRACE_CHUNK)
        spill();
    if (totals.records + held_count < record_limit)
        held[held_count++] = record;
    else
        totals.dropped++;
}

struct vb_trace_totals vb_trace_stop(void)
{
    spill();
    free(held);
    return totals;
}

bool vb_trace_read(int64_t first, struct vb_trace_record *records, size_t count)
{
    ssize_t size = (ssize_t)(count * sizeof *records);
    return pread(spool, records, size, first * (off_t)sizeof *records) == size ||
           vb_fail(false, "cannot read the trace back from %s: %s.", spool_folder, strerror(errno));
}
