// Starting jobs: which host each rank gets, and what the agents are told.
#include "boot/common.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/scheduler.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct host_list default_hosts;
static bool is_only_this_host; // Nobody has named any.

void jobs_use_hosts(struct host_list *list)
{
    default_hosts = *list;
    *list = (struct host_list){0};
    if (!default_hosts.count && !scheduler_find_hosts(&default_hosts))
        quit(1, "cannot read the scheduler's list of hosts: %s.", vb_failure());
    if ((is_only_this_host = !default_hosts.count))
        host_list_parse(&default_hosts, "localhost");
}

static struct host_list *hosts_for(struct command *command)
{
    return command->hosts.count ? &command->hosts : &default_hosts;
}

bool command_may_leave(struct command *command, const struct rank *parent)
{
    const struct host_list *list = hosts_for(command);
    const struct host *host = list->count == 1 ? host_named(list->entries[0].name) : NULL;
    return !host || (parent ? host != parent->host : host->number != LOCAL_HOST);
}

static int default_count(const struct host_list *list)
{
    if (options.per_host)
        return (int)vb_min((int64_t)options.per_host * list->count, MOST_RANKS);
    if (list == &default_hosts && is_only_this_host)
        return (int)vb_max(binding_count_objects("core") / vb_max(options.binding.width, 1), 1);
    return host_list_slots(list);
}

// Hosts without numbers share the first job's ranks evenly.
static void assign_slots(struct host_list *list, int ranks)
{
    for (int index = 0; index < list->count; index++) {
        if (options.per_host)
            list->entries[index].slots = options.per_host;
        else if (!list->is_counted)
            list->entries[index].slots =
                (int)vb_max(ranks / list->count + (index < ranks % list->count), 1);
    }
    list->is_counted = true;
}

// Fills the hosts in order. When all are full, each gets as many again.
static struct host_entry *take_slot(struct host_list *list)
{
    for (int looked = 0;; looked++) {
        if (looked == list->count) {
            list->round++;
            list->cursor = 0;
        }
        struct host_entry *entry = &list->entries[list->cursor];
        bool is_free = entry->taken < (int64_t)entry->slots * (list->round + 1);
        if ((!is_free || options.by_host) && ++list->cursor == list->count)
            list->cursor = 0;
        if (is_free) {
            entry->taken++;
            return entry;
        }
    }
}

static void place_ranks(struct job *job, struct command *commands, int count)
{
    int sharing_default = 0;
    for (int index = 0; index < count; index++)
        sharing_default += commands[index].hosts.count ? 0 : commands[index].count;
    assign_slots(&default_hosts, sharing_default);
    for (int index = 0, number = 0; index < count; index++) {
        struct host_list *list = hosts_for(&commands[index]);
        assign_slots(list, commands[index].count);
        for (int left = commands[index].count; left > 0; left--, number++) {
            struct host *host = host_named(take_slot(list)->name);
            job->ranks[number] = (struct rank){.job = job, .host = host, .number = number};
            vb_host_map_append(&job->host_map, host->number);
            if (host->state == HOST_IDLE)
                host->state = HOST_WANTED;
        }
    }
    vb_host_map_compress(&job->host_map);
}

static enum input input_of(const struct rank *rank)
{
    // Only the terminal's foreground group may read it, and the ranks are not in that.
    if (rank->host->number == LOCAL_HOST && !isatty(STDIN_FILENO))
        return INPUT_INHERITED;
    input_relay_to(rank->host);
    return INPUT_RELAYED;
}

static struct job *make_job(struct command *commands, int count)
{
    int64_t size = 0;
    for (int index = 0; index < count; index++) {
        if (!commands[index].count)
            commands[index].count = default_count(hosts_for(&commands[index]));
        size += commands[index].count;
    }
    if (size > MOST_RANKS)
        quit(2, "a job can have at most %d ranks.", MOST_RANKS);
    struct job *job = VB_NEW(struct job);
    *job = (struct job){.number = job_count,
                        .size = (int)size,
                        .running = (int)size,
                        .id = vb_random_word(),
                        .addresses = {.job = job_count, .size = (int)size},
                        .ranks = vb_alloc_zeroed((size_t)size, sizeof *job->ranks)};
    running_ranks += size;
    jobs = vb_realloc(jobs, (size_t)job_count + 1, sizeof(struct job *));
    return jobs[job_count++] = job;
}

struct job *job_start(struct command *commands, int count, const char *port)
{
    static int universe_size;
    struct job *job = make_job(commands, count);
    if (!port && options.input_rank >= job->size)
        quit(2, "--stdin names rank %d, but the job has only %d.", options.input_rank, job->size);
    place_ranks(job, commands, count);
    if (!universe_size)
        universe_size = (int)vb_max(host_list_slots(&default_hosts),
                                    is_only_this_host ? binding_count_processors() : 0);
    int outside_parents = !options.commands;
    char *host_map = vb_host_map_text(&job->host_map);
    struct plan plan = {
        .id = job->id,
        .size = job->size,
        .universe_size = (int)vb_max(universe_size, running_ranks + outside_parents),
        .fault_tolerant = options.fault_tolerant,
        .eager_output = isatty(STDOUT_FILENO),
        .host_map = host_map,
        .port = port,
        .abi = options.abi,
        .remote_environment = host_count > 1 ? scheduler_environment_for_other_hosts() : NULL,
        .environment = options.environment,
        .input_rank = port ? -1 : options.input_rank,
        .binding = options.binding,
        .program_count = count,
        .programs = vb_alloc_zeroed((size_t)count, sizeof(struct program))};
    if (port) // The processors that an option would give them are their parents'.
        plan.binding = (struct binding){"none", "", .report = options.binding.report};
    if (plan.input_rank >= 0)
        plan.input = input_of(&job->ranks[plan.input_rank]);
    for (int index = 0; index < count; index++) {
        plan.programs[index] = commands[index].program;
        plan.programs[index].rank_count = commands[index].count;
    }
    plan_put(&job->plan, &plan);
    free(plan.remote_environment);
    free(plan.programs);
    free(host_map);
    return job;
}
