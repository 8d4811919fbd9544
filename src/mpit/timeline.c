// Each rank is a process. The writer asks one rank at a time, for one chunk at a time.
#include "mpit/timeline.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "boot/spawn.h"
#include "core/comm.h"
#include "generated/calls.h"
#include "mpit/trace.h"
#include "mpit/trace_file.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// To read another host's clock.
#define FEWEST_TRIES 10
#define MOST_TRIES 200
#define TIME_TO_TRY (10 * VB_MILLISECOND)

struct host_clock {
    int64_t lead; // How far it is ahead of ours.
    bool is_known;
};

struct writer {
    struct vb_trace_file file;
    struct vb_bytes event;
    struct vb_bytes operations; // Those of the call that comes next.
    int rank;
    int64_t lead; // Of its clock.
    struct host_clock *clocks;
};

static char *path;

static bool refuse_path(const char *name)
{
    return vb_fail(false,
                   "cannot write the trace to %s: %s. Name another file with --trace or "
                   "VERBATIM_TRACE.",
                   name, strerror(errno));
}

bool vb_timeline_prepare(const char *given)
{
    // The program may change its folder, and spawned jobs inherit the setting.
    char *folder = given[0] == '/' ? NULL : getcwd(NULL, 0), job[24] = "";
    if (vb_boot_parent_port())
        snprintf(job, sizeof job, ".%" PRIx64, vb_boot.job);
    free(path);
    path = vb_format("%s%s%s%s", folder ? folder : "", folder ? "/" : "", given, job);
    free(folder);
    if (vb_boot.rank != 0)
        return true;
    // An earlier trace stays until there is a new one.
    bool existed = access(path, F_OK) == 0;
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return refuse_path(path);
    close(fd);
    if (!existed)
        unlink(path);
    return true;
}

// There are millions of numbers to write, and printf would take most of the time.
static void put_text(struct vb_bytes *out, const char *text)
{
    vb_bytes_append(out, text, strlen(text));
}

static void put_digits(struct vb_bytes *out, uint64_t value, unsigned base, int least)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    for (; value || end - first < least; value /= base)
        *--first = "0123456789abcdef"[value % base];
    vb_bytes_append(out, first, end - first);
}

static void put_key(struct vb_bytes *out, const char *key)
{
    put_text(out, out->data[out->end - 1] == '{' ? "\"" : ",\"");
    put_text(out, key);
    put_text(out, "\":");
}

static void put_number(struct vb_bytes *out, const char *key, int64_t value)
{
    put_key(out, key);
    put_text(out, value < 0 ? "-" : "");
    put_digits(out, llabs(value), 10, 1);
}

static void put_string(struct vb_bytes *out, const char *key, const char *value)
{
    put_key(out, key);
    put_text(out, "\"");
    put_text(out, value);
    put_text(out, "\"");
}

static void put_hex(struct vb_bytes *out, const char *key, const char *prefix, uint64_t value)
{
    put_key(out, key);
    put_text(out, "\"");
    put_text(out, prefix);
    put_digits(out, value, 16, 1);
    put_text(out, "\"");
}

static void put_flag(struct vb_bytes *out, const char *key, bool is_set)
{
    if (is_set) {
        put_key(out, key);
        put_text(out, "true");
    }
}

// In microseconds. A double would lose the nanoseconds of a host that has been up for months.
static void put_time(struct vb_bytes *out, const char *key, int64_t nanoseconds)
{
    put_number(out, key, nanoseconds / VB_MICROSECOND);
    put_text(out, ".");
    put_digits(out, llabs(nanoseconds) % VB_MICROSECOND, 10, 3);
}

static void put_arguments(struct vb_bytes *out, const struct vb_trace_record *record)
{
    static const char *const names[2][3] = {{"rank", "tag", "bytes"},
                                            {"source", "receive tag", "receive bytes"}};
    uint64_t context = record->context - 1;
    if (record->context && (context == vb_comm_world.context || context == vb_comm_self.context))
        put_string(out, "comm", context == vb_comm_world.context ? "world" : "self");
    else if (record->context)
        put_hex(out, "comm", "", context);
    for (int way = 0; way < 2; way++) {
        if (record->ranks[way] >= 0)
            put_number(out, names[way][0], record->ranks[way]);
        if (record->tags[way] >= 0)
            put_number(out, names[way][1], record->tags[way]);
        if (record->bytes[way])
            put_number(out, names[way][2], record->bytes[way]);
    }
    if (record->id)
        put_number(out, "request", (int64_t)record->id);
    if (record->repeats)
        put_number(out, "calls", (int64_t)record->repeats + 1);
    if (record->error)
        put_number(out, "error class", record->error);
    put_flag(out, "cancelled", record->is_cancelled);
    put_flag(out, "unfinished", record->is_unfinished);
}

// Process 0 means the kernel to viewers, so a rank's number is one higher.
static struct vb_bytes *begin_event(struct writer *writer, const char *name, const char *phase)
{
    put_text(&writer->event, "{");
    put_string(&writer->event, "name", name);
    put_string(&writer->event, "ph", phase);
    put_number(&writer->event, "pid", writer->rank + 1);
    return &writer->event;
}

static void end_event(struct writer *writer)
{
    struct vb_bytes *event = &writer->event;
    put_text(event, "}");
    vb_trace_file_add(&writer->file, vb_bytes_front(event), vb_bytes_size(event));
    vb_bytes_consume(event, vb_bytes_size(event));
}

static void keep_operation(struct writer *writer, const struct vb_trace_record *record)
{
    struct vb_bytes *out = &writer->operations;
    put_text(out, vb_bytes_size(out) ? ",{" : "[{");
    put_string(out, "call", vb_call_name(record->function));
    put_arguments(out, record);
    put_text(out, "}");
}

static void write_call(struct writer *writer, const struct vb_trace_record *record)
{
    struct vb_bytes *out = begin_event(writer, vb_call_name(record->function), "X");
    put_number(out, "tid", record->thread);
    put_time(out, "ts", record->start - writer->lead);
    put_time(out, "dur", record->end - record->start);
    put_text(out, ",\"args\":{");
    put_arguments(out, record);
    size_t size = vb_bytes_size(&writer->operations);
    if (size) {
        bool starts = record->function == VB_MPI_Start || record->function == VB_MPI_Startall;
        put_key(out, starts ? "started" : "waited for");
        vb_bytes_append(out, vb_bytes_front(&writer->operations), size);
        vb_bytes_consume(&writer->operations, size);
        put_text(out, "]");
    }
    put_text(out, "}");
    end_event(writer);
}

static void write_arrow(struct writer *writer, const struct vb_trace_record *record)
{
    bool is_head = record->kind == VB_TRACE_ARROW_HEAD;
    struct vb_bytes *out = begin_event(writer, "message", is_head ? "f" : "s");
    put_number(out, "tid", record->thread);
    put_time(out, "ts", record->start - writer->lead);
    put_string(out, "cat", "mpi");
    put_hex(out, "id", "0x", record->id);
    if (is_head)
        put_string(out, "bp", "e"); // It belongs to the call around it, not the next.
    end_event(writer);
}

static void write_chunk(struct writer *writer, struct vb_reader chunk)
{
    struct vb_trace_record record;
    for (; chunk.end - chunk.next >= (ptrdiff_t)sizeof record; chunk.next += sizeof record) {
        memcpy(&record, chunk.next, sizeof record);
        if (record.function >= VB_CALLS)
            continue;
        if (record.kind == VB_TRACE_CALL)
            write_call(writer, &record);
        else if (record.kind == VB_TRACE_OPERATION)
            keep_operation(writer, &record);
        else if (record.kind != VB_TRACE_NOTHING)
            write_arrow(writer, &record);
    }
}

static void write_process(struct writer *writer, struct vb_trace_totals *totals, const char *ending)
{
    totals->host_name[sizeof totals->host_name - 1] = '\0';
    for (char *at = totals->host_name; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    vb_bytes_print(begin_event(writer, "process_name", "M"),
                   ",\"args\":{\"name\":\"rank %d (%s)\"}", writer->rank, totals->host_name);
    end_event(writer);
    if (vb_boot.size > 10) { // By name, rank 10 comes before rank 2.
        vb_bytes_print(begin_event(writer, "process_sort_index", "M"),
                       ",\"args\":{\"sort_index\":%d}", writer->rank);
        end_event(writer);
    }
    if (ending) {
        struct vb_bytes *out = begin_event(writer, ending, "i");
        put_number(out, "tid", 1);
        put_time(out, "ts", totals->time - writer->lead);
        put_string(out, "s", "p");
        end_event(writer);
    }
}

static bool await_answer(struct vb_reporter *reporter)
{
    vb_reporters_await(&reporter, 1);
    return reporter->is_answered && !reporter->gathering->is_abandoned;
}

static bool ask(struct vb_reporter *reporter, enum vb_question question, int64_t argument,
                void *answer, size_t size)
{
    vb_reporter_ask(reporter, question, argument);
    if (!await_answer(reporter) || vb_bytes_size(&reporter->answer) != size)
        return false;
    memcpy(answer, vb_bytes_front(&reporter->answer), size);
    return true;
}

// The next chunk is on its way while one is written.
static bool write_records(struct writer *writer, struct vb_reporter *reporter, int64_t count)
{
    vb_reporter_ask(reporter, VB_ASK_CHUNK, 0);
    for (int64_t next = VB_TRACE_CHUNK; await_answer(reporter); next += VB_TRACE_CHUNK) {
        struct vb_bytes chunk = reporter->answer;
        reporter->answer = (struct vb_bytes){0};
        bool is_last = next >= count || writer->file.error;
        if (!is_last)
            vb_reporter_ask(reporter, VB_ASK_CHUNK, next);
        vb_unlock();
        write_chunk(writer, vb_bytes_reader(&chunk));
        vb_bytes_free(&chunk);
        vb_lock();
        if (is_last)
            return true;
    }
    return false;
}

// A reading lies between its question and its answer, so each bounds the lead from both sides. A
// viewer drops an arrow that leads back in time: the ranks of a host must have the same error.
static bool find_lead(struct writer *writer, struct vb_reporter *reporter)
{
    struct host_clock *clock = &writer->clocks[vb_directory_host_index(reporter->rank)];
    int64_t least = INT64_MIN, most = INT64_MAX, start = vb_now(), time;
    for (int tries = 1; !clock->is_known; tries++) {
        int64_t asked_at = vb_now();
        bool spins = tries % FEWEST_TRIES < FEWEST_TRIES / 2; // That is slow on a shared core.
        if (!ask(reporter, VB_ASK_TIME, spins, &time, sizeof time))
            return false;
        least = vb_max(least, time - reporter->heard_at);
        most = vb_min(most, time - asked_at);
        clock->lead = least + (most - least) / 2;
        clock->is_known =
            tries >= MOST_TRIES || (tries >= FEWEST_TRIES && vb_now() - start > TIME_TO_TRY);
    }
    writer->lead = clock->lead;
    return true;
}

static bool write_rank(struct writer *writer, struct vb_reporter *reporter, const char *ending)
{
    struct vb_trace_totals totals;
    writer->rank = reporter->rank;
    vb_bytes_free(&writer->operations);
    if (!ask(reporter, VB_ASK_TOTALS, 0, &totals, sizeof totals) || !find_lead(writer, reporter))
        return false;
    write_process(writer, &totals, ending);
    if (totals.dropped)
        vb_warn_once("the trace lacks the last %" PRId64 " calls of rank %d, and perhaps of later "
                     "ranks. Raise VERBATIM_TRACE_LIMIT, or trace less with MPI_Pcontrol.",
                     totals.dropped, reporter->rank);
    return write_records(writer, reporter, totals.records);
}

void vb_timeline_write(struct vb_gathering *gathering, const bool *is_missing, const char *ending)
{
    char *name = is_missing || vb_boot.rank == 0 ? vb_format("%s", path)
                                                 : vb_format("%s.%d", path, vb_boot.rank);
    vb_unlock();
    struct writer writer = {.file = vb_trace_file_open(name)};
    vb_lock();
    writer.clocks = vb_alloc_zeroed(vb_boot.host_count, sizeof *writer.clocks);
    writer.clocks[vb_directory_host_index(vb_boot.rank)].is_known = true;
    for (int rank = 0; rank < vb_boot.size && !writer.file.error; rank++) {
        if (is_missing ? is_missing[rank] : rank != vb_boot.rank)
            continue;
        struct vb_reporter *reporter = vb_reporter_for(gathering, rank);
        bool is_whole = write_rank(&writer, reporter, ending);
        vb_bytes_free(&reporter->answer);
        if (gathering->is_abandoned || gathering->is_over)
            break;
        if (!is_whole)
            vb_warn("the trace lacks calls of rank %d, which has stopped answering.", rank);
    }
    vb_unlock();
    vb_trace_file_close(&writer.file);
    vb_lock();
    if ((errno = writer.file.error)) {
        refuse_path(name);
        vb_warn("%s", vb_failure());
    }
    vb_bytes_free(&writer.event);
    vb_bytes_free(&writer.operations);
    free(writer.clocks);
    free(name);
}
