#include "mpit/trace.h"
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

_Static_assert(sizeof(struct vb_trace_record) == 80, "the manual states it");

static int64_t call_limit = 1000000;
VB_SETTING(call_limit, "TRACE_LIMIT", VB_INTEGER, .min = 1,
           .help = "The most calls of each rank that a trace keeps. Later ones are left out.");

static int spool;
static const char *spool_folder;
static struct vb_trace_record *held;
static int64_t held_count;
static struct vb_trace_totals totals; // Its `records` are those in the spool.
static struct vb_trace_totals snapshot;
static int64_t calls;
static bool is_disk_full;
static int64_t guessed_from, guessed_to; // The records that only the last snapshot was to show.
static int64_t void_from, void_to;       // The same of the one before.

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
        for (int64_t at = 0; at < held_count; at++)
            totals.dropped += held[at].kind == VB_TRACE_CALL;
        is_disk_full = true;
    }
    held_count = 0;
}

int64_t vb_trace_limit(void)
{
    return call_limit;
}

bool vb_trace_has_room(void)
{
    return calls < call_limit && !is_disk_full;
}

void vb_trace_add(const struct vb_trace_record *record)
{
    if (held_count == VB_TRACE_CHUNK)
        spill();
    if (!is_disk_full)
        held[held_count++] = *record;
}

static bool is_vain_poll(const struct vb_trace_record *record)
{
    return record->kind == VB_TRACE_CALL && vb_call_polls(record->function) && !record->error &&
           !record->has_operations;
}

static bool repeats(const struct vb_trace_record *last, const struct vb_trace_record *record)
{
    return last->function == record->function && last->thread == record->thread &&
           record->start - last->end < POLL_GAP && last->repeats < UINT32_MAX &&
           is_vain_poll(last) && is_vain_poll(record);
}

void vb_trace_add_call(const struct vb_trace_record *call)
{
    if (held_count > 0 && repeats(&held[held_count - 1], call)) {
        held[held_count - 1].repeats++;
        held[held_count - 1].end = call->end;
    } else if (vb_trace_has_room()) {
        calls++;
        vb_trace_add(call);
    } else {
        totals.dropped++;
    }
}

void vb_trace_snapshot(void (*add_unfinished)(void))
{
    void_from = guessed_from;
    void_to = guessed_to;
    guessed_from = totals.records + held_count;
    add_unfinished();
    spill();
    guessed_to = totals.records;
    totals.time = vb_now();
    snapshot = totals;
}

struct vb_trace_totals vb_trace_totals(void)
{
    return snapshot;
}

size_t vb_trace_read(int64_t first, struct vb_trace_record *records)
{
    int64_t count = first < 0 ? 0 : vb_max(vb_min(snapshot.records - first, VB_TRACE_CHUNK), 0);
    ssize_t size = count * (ssize_t)sizeof *records;
    if (count && pread(spool, records, size, first * (off_t)sizeof *records) != size) {
        vb_warn("cannot read the trace back from %s: %s.", spool_folder, strerror(errno));
        return 0;
    }
    for (int64_t at = vb_max(void_from, first); at < vb_min(void_to, first + count); at++)
        records[at - first].kind = VB_TRACE_NOTHING;
    return size;
}
