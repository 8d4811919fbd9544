// Starting jobs: what the agents are told.
#include "boot/common.h"
#include "tools/mpirun/placement.h"
#include "tools/mpirun/scheduler.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <sys/ioctl.h>
#include <unistd.h>

static enum input connect_input(const struct job *job, const struct plan *plan)
{
    int readers = 0, local_readers = 0;
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        bool reads = plan_gives_input_to(plan, rank->number);
        readers += reads;
        local_readers += reads && rank->host->number == LOCAL_HOST;
    }
    // Only the terminal's foreground group may read it, and the ranks are not in that.
    if (readers == 1 && local_readers == 1 && !isatty(STDIN_FILENO))
        return INPUT_INHERITED;
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
        if (plan_gives_input_to(plan, rank->number))
            input_relay_to(rank->host);
    return INPUT_RELAYED;
}

// A file is to get what a pipe would, and no colours.
static struct planned_output plan_output(int fd)
{
    struct winsize size;
    if (output_options.file_patterns[fd] || ioctl(fd, TIOCGWINSZ, &size) != 0)
        return (struct planned_output){0};
    return (struct planned_output){true, size.ws_row, size.ws_col};
}

static struct job *make_job(const struct placement *placement)
{
    int size = placement->count;
    struct job *job = VB_NEW(struct job);
    *job = (struct job){.number = job_count,
                        .size = size,
                        .running = size,
                        .id = vb_random_word(),
                        .start_time = vb_now(),
                        .addresses = {.job = job_count, .size = size},
                        .ranks = vb_alloc_zeroed((size_t)size, sizeof *job->ranks)};
    for (int number = 0; number < size; number++) {
        struct host *host = placement->ranks[number].host;
        job->ranks[number] = (struct rank){.job = job, .host = host, .number = number};
        vb_host_map_append(&job->host_map, host->number);
        host->running++;
        if (host->state == HOST_IDLE)
            host->state = HOST_WANTED;
    }
    vb_host_map_compress(&job->host_map);
    running_ranks += size;
    jobs = vb_realloc(jobs, (size_t)job_count + 1, sizeof(struct job *));
    return jobs[job_count++] = job;
}

// Each host hears only of its own ranks. One whose ranks are bound has its agent already.
static void send_bindings(const struct placement *placement)
{
    struct vb_bytes *messages = vb_alloc_zeroed((size_t)host_count, sizeof *messages);
    for (int number = 0; number < placement->count; number++) {
        const struct placed_rank *rank = &placement->ranks[number];
        if (rank->processors && !messages[rank->host->number].data)
            messages[rank->host->number] = branches_begin(TO_BIND, rank->host->number);
    }
    for (int number = 0; number < placement->count; number++) {
        const struct placed_rank *rank = &placement->ranks[number];
        if (messages[rank->host->number].data)
            vb_wire_put_text(&messages[rank->host->number], rank->processors);
    }
    for (int number = 0; number < host_count; number++)
        if (messages[number].data)
            branches_send(&messages[number]);
    free(messages);
}

static struct job *start(const struct placement *placement, const struct command *commands,
                         int count, const char *port)
{
    static int universe_size;
    struct job *job = make_job(placement);
    if (!output_files_create(job)) {
        if (!port)
            quit(1, "%s.", vb_failure());
        say("%s.", vb_failure());
        jobs_end(1);
    }
    send_bindings(placement);
    universe_size = universe_size ?: placement_universe_size();
    int outside_parents = !options.commands;
    char *host_map = vb_host_map_text(&job->host_map);
    struct plan plan = {
        .id = job->id,
        .size = job->size,
        .universe_size = (int)vb_max(universe_size, running_ranks + outside_parents),
        .fault_tolerant = options.fault_tolerant,
        .grace = vb_launch_grace,
        .outputs = {plan_output(STDOUT_FILENO), plan_output(STDERR_FILENO)},
        .merges_errors = output_options.merges_errors,
        .host_map = host_map,
        .port = port,
        .abi = options.abi,
        .remote_environment = host_count > 1 ? scheduler_environment_for_other_hosts() : NULL,
        .environment = options.environment,
        .input_ranks = port ? "" : options.input_ranks,
        .shares_processors = placement->ranks[0].wants_share,
        .reports_bindings = options.reports_bindings,
        .gdb_rank = -1,
        .program_count = count,
        .programs = vb_alloc_zeroed((size_t)count, sizeof(struct program))};
    if (!port)
        debuggers_plan(&plan);
    plan.input = connect_input(job, &plan);
    for (int index = 0; index < count; index++) {
        plan.programs[index] = commands[index].program;
        plan.programs[index].rank_count = commands[index].placed;
    }
    plan_put(&job->plan, &plan);
    free(plan.remote_environment);
    free(plan.programs);
    free(host_map);
    return job;
}

struct job *job_start_first(void)
{
    struct placement placement;
    bool good =
        placement_make(&placement, options.commands, options.command_count) && hosts_are_surveyed();
    if (good && options.last_input_rank >= placement.count)
        good = vb_fail(false, "%s names rank %d, but the job has only %d",
                       options.gdb_rank >= 0 ? "--gdb" : "--stdin", options.last_input_rank,
                       placement.count);
    struct job *job =
        good ? start(&placement, options.commands, options.command_count, NULL) : NULL;
    placement_free(&placement);
    return job;
}

// They go on through the hosts as the first program did. They are not bound, since the processors
// that its options would give them are their parents'.
struct job *job_start_spawned(struct command *commands, int count, const char *port)
{
    struct map_rule first =
        options.commands ? options.commands[0].mapping.map : (struct map_rule){0};
    for (int index = 0; index < count; index++)
        commands[index].mapping =
            (struct mapping){.map = {.order = first.order == BY_NODE ? BY_NODE : BY_SLOT,
                                     .per_host = first.per_host,
                                     .goes_round = true},
                             .bind.kind = BIND_NONE};
    struct placement placement;
    struct job *job = placement_make(&placement, commands, count)
                          ? start(&placement, commands, count, port)
                          : NULL;
    placement_free(&placement);
    return job;
}
