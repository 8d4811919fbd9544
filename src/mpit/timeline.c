// Writes the Trace Event Format, with a process for each rank. Rank 0 asks one rank at a time, for
// one chunk at a time.
#include "boot/boot.h"
#include "boot/directory.h"
#include "boot/spawn.h"
#include "mpit/trace.h"
#include "p2p/p2p.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CLOCK_TRIES 10

// A question is one of these, or the number of a chunk's first record.
enum { ASK_TOTALS = -1, ASK_TIME = -2, ASK_NOTHING_MORE = -3 };

union answer {
    struct vb_trace_totals totals;
    int64_t time;
    struct vb_trace_record records[VB_TRACE_CHUNK];
};

static char *path;
static struct vb_trace_totals own_totals;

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

static int64_t chunk_length(int64_t first, const struct vb_trace_totals *totals)
{
    return vb_min(totals->records - first, VB_TRACE_CHUNK);
}

// Returns the answer's size, which is 0 if there is none.
static int64_t answer_to(int64_t question, union answer *answer)
{
    if (question == ASK_TOTALS) {
        answer->totals = own_totals;
        return sizeof answer->totals;
    }
    if (question == ASK_TIME) {
        answer->time = vb_now();
        return sizeof answer->time;
    }
    int64_t count = chunk_length(question, &own_totals);
    if (vb_trace_read(question, answer->records, count))
        return count * (int64_t)sizeof *answer->records;
    vb_warn("%s", vb_failure());
    return 0;
}

static bool send_to(struct vb_comm *all, int rank, const void *bytes, int64_t size)
{
    return !vb_wait(vb_isend(bytes, size, vb_type_byte, rank, 0, all, VB_CHANNEL_USER),
                    MPI_STATUS_IGNORE);
}

// Returns the size, or 0 after a failure.
static int64_t receive_from(struct vb_comm *all, int rank, void *bytes, int64_t room)
{
    MPI_Status status;
    int error =
        vb_wait(vb_irecv(bytes, room, vb_type_byte, rank, 0, all, VB_CHANNEL_USER), &status);
    return error ? 0 : vb_status_bytes(&status);
}

static void serve_rank_0(struct vb_comm *all, union answer *answer)
{
    int64_t question;
    while (receive_from(all, 0, &question, sizeof question) && question != ASK_NOTHING_MORE)
        send_to(all, 0, answer, answer_to(question, answer));
}

static bool ask(struct vb_comm *all, int rank, int64_t question, union answer *answer)
{
    if (rank == vb_boot.rank)
        return answer_to(question, answer);
    return send_to(all, rank, &question, sizeof question) &&
           receive_from(all, rank, answer, sizeof *answer);
}

// How far that rank's clock is ahead of ours, by the quickest of some round trips.
static int64_t clock_lead(struct vb_comm *all, int rank, union answer *answer)
{
    int64_t lead = 0, quickest = INT64_MAX;
    for (int attempt = 0; attempt < CLOCK_TRIES && !vb_directory_is_local(rank); attempt++) {
        int64_t asked_at = vb_now();
        bool has_answered = ask(all, rank, ASK_TIME, answer);
        int64_t trip = vb_now() - asked_at;
        if (has_answered && trip < quickest) {
            quickest = trip;
            lead = answer->time - (asked_at + trip / 2);
        }
    }
    return lead;
}

static void write_argument(FILE *out, const char **comma, const char *name, int64_t value)
{
    fprintf(out, "%s\"%s\":%" PRId64, *comma, name, value);
    *comma = ",";
}

static void write_arguments(FILE *out, const struct vb_trace_record *record)
{
    static const char *const names[2][3] = {{"rank", "tag", "bytes"},
                                            {"source", "receive tag", "receive bytes"}};
    const char *comma = "";
    if (record->context) {
        uint64_t context = record->context - 1;
        if (context == vb_comm_world.context || context == vb_comm_self.context)
            fprintf(out, "\"comm\":\"%s\"", context == vb_comm_world.context ? "world" : "self");
        else
            fprintf(out, "\"comm\":\"%" PRIx64 "\"", context);
        comma = ",";
    }
    for (int way = 0; way < 2; way++) {
        if (record->ranks[way] >= 0)
            write_argument(out, &comma, names[way][0], record->ranks[way]);
        if (record->tags[way] >= 0)
            write_argument(out, &comma, names[way][1], record->tags[way]);
        if (record->bytes[way])
            write_argument(out, &comma, names[way][2], record->bytes[way]);
    }
    if (record->repeats)
        write_argument(out, &comma, "calls", (int64_t)record->repeats + 1);
    if (record->error)
        write_argument(out, &comma, "error class", record->error);
}

// In microseconds. A double would lose the nanoseconds of a host that has been up for months.
static void write_time(FILE *out, const char *name, int64_t nanoseconds)
{
    fprintf(out, "\"%s\":%" PRId64 ".%03d,", name, nanoseconds / VB_MICROSECOND,
            (int)(llabs(nanoseconds) % VB_MICROSECOND));
}

static void write_record(FILE *out, int rank, const struct vb_trace_record *record, int64_t lead)
{
    fprintf(out, ",\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":%d,\"tid\":%d,",
            vb_call_name(record->function), rank + 1, record->thread);
    write_time(out, "ts", record->start - lead);
    write_time(out, "dur", record->end - record->start);
    fputs("\"args\":{", out);
    write_arguments(out, record);
    fputs("}}", out);
}

// Process 0 means the kernel to viewers, so a rank's number is one higher.
static void write_name(FILE *out, int rank, char *host_name)
{
    for (char *at = host_name; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    fprintf(out, "%s\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,",
            rank == vb_boot.rank ? "" : ",", rank + 1);
    fprintf(out, "\"args\":{\"name\":\"rank %d (%s)\"}}", rank, host_name);
}

static void write_rank(FILE *out, struct vb_comm *all, int rank, union answer *answer)
{
    if (!ask(all, rank, ASK_TOTALS, answer)) {
        vb_warn("the trace lacks rank %d: %s", rank, vb_failure());
        return;
    }
    struct vb_trace_totals totals = answer->totals;
    write_name(out, rank, totals.host_name);
    int64_t lead = clock_lead(all, rank, answer);
    for (int64_t first = 0; first < totals.records && !ferror(out) && ask(all, rank, first, answer);
         first += VB_TRACE_CHUNK)
        for (int64_t at = 0; at < chunk_length(first, &totals); at++)
            write_record(out, rank, &answer->records[at], lead);
    if (totals.dropped)
        vb_warn_once("the trace lacks the last %" PRId64 " calls of rank %d, and perhaps of later "
                     "ranks. Raise VERBATIM_TRACE_LIMIT, or trace less with MPI_Pcontrol.",
                     totals.dropped, rank);
}

static void write_file(const char *name, struct vb_comm *all, union answer *answer)
{
    FILE *out = fopen(name, "we");
    if (out)
        fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (int rank = vb_boot.rank; rank < (all ? all->size : vb_boot.rank + 1); rank++) {
        if (out)
            write_rank(out, all, rank, answer);
        if (rank != vb_boot.rank)
            send_to(all, rank, &(int64_t){ASK_NOTHING_MORE}, sizeof(int64_t));
    }
    bool is_written = out && fputs("\n]}\n", out) >= 0 && !ferror(out);
    if ((out && fclose(out) != 0) || !is_written) {
        refuse_path(name);
        vb_warn("%s", vb_failure());
    }
}

void vb_timeline_write(struct vb_comm *all)
{
    own_totals = vb_trace_stop();
    union answer *answer = VB_NEW(union answer);
    if (all && vb_boot.rank != 0) {
        serve_rank_0(all, answer);
    } else if (vb_boot.rank == 0) {
        write_file(path, all, answer);
    } else {
        char *own_path = vb_format("%s.%d", path, vb_boot.rank);
        write_file(own_path, NULL, answer);
        free(own_path);
    }
    free(answer);
}
