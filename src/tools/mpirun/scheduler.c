#include "tools/mpirun/scheduler.h"
#include "tools/mpirun/flux.h"
#include "tools/mpirun/plan.h"
#include "tools/mpirun/text_file.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INTERACTIVE_STEP "4294967290" // salloc's, which is shown the job's count of tasks.

// Lists of variables have spaces between names, and a name that ends with * stands for many.
#define SESSION_VARIABLES                                                                          \
    "HOSTNAME HOST DISPLAY SSH_* XDG_RUNTIME_DIR XDG_SESSION_* KRB5CCNAME TMPDIR SLURM*"
#define GPU_VARIABLES                                                                              \
    "CUDA_VISIBLE_DEVICES* ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL "           \
    "ZE_AFFINITY_MASK"

// What the job asked for. srun would apply it to agents as if they were ranks.
#define SLURM_REQUESTS                                                                             \
    "SLURM_NTASKS_PER_* SLURM_CPUS_PER_* SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_GPUS "       \
    "SLURM_GPUS_PER_* SLURM_MEM_PER_GPU SLURM_THREADS_PER_CORE SLURM_DISTRIBUTION"
#define SLURM_STEP_OPTIONS                                                                         \
    "SLURM_CPU_BIND* SLURM_MEM_BIND* SLURM_GPU_BIND SLURM_TRES_BIND SLURM_GRES SLURM_STEP_GRES "   \
    "SLURM_HINT SLURM_HOSTFILE SLURM_EXCLUSIVE SLURM_EXACT"

// `entry` is NAME=VALUE.
static bool is_listed(const char *entry, const char *names)
{
    for (size_t length; (length = strcspn(names, " ")); names += length + !!names[length])
        if (names[length - 1] == '*' ? strncmp(entry, names, length - 1) == 0
                                     : strncmp(entry, names, length) == 0 && entry[length] == '=')
            return true;
    return false;
}

static bool has_value(const char *variable, const char *value)
{
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

// The parts of a file, each with its separator. NULL with vb_failure().
static char **read_parts(const char *path, char separator)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return vb_fail(NULL, "cannot read %s: %s", path, strerror(errno));
    char **parts = NULL, *part = NULL;
    for (size_t room = 0; getdelim(&part, &room, separator, file) > 0; part = NULL, room = 0)
        append_text(&parts, part);
    free(part);
    fclose(file);
    return parts ?: vb_fail(NULL, "%s is empty", path);
}

// Each line of a file that has a host first, cut down to that. NULL if there are none.
static char **read_names(const char *path)
{
    char **lines = read_parts(path, '\n');
    for (char **line = lines; line && *line; line++)
        (*line)[strcspn(*line, SPACE "\r\n")] = '\0';
    return lines;
}

// Takes "HOST SLOTS" off the front of `text`.
static bool add_host_and_slots(struct host_list *list, const char **text)
{
    char name[256], slots[16], entry[sizeof name + sizeof slots];
    int end = 0;
    if (sscanf(*text, "%255s %15s %n", name, slots, &end) != 2)
        return vb_fail(false, "no number of slots follows \"%.*s\"", (int)strcspn(*text, "\r\n"),
                       *text);
    *text += end;
    snprintf(entry, sizeof entry, "%s:%s", name, slots);
    return host_list_parse(list, entry);
}

static bool is_in_slurm_job(void)
{
    return getenv("SLURM_JOB_ID");
}

static bool is_in_slurm(void)
{
    return is_in_slurm_job() || getenv("SLURM_JOB_NODELIST");
}

// SLURM_TASKS_PER_NODE is the step's, which may have fewer nodes, or one task just for mpirun.
static bool set_slots_within_step(struct host_list *list, const char *tasks)
{
    if (strcmp(tasks, "1") != 0 && host_list_set_slurm_slots(list, tasks))
        return true;
    const char *requested = getenv("SLURM_NTASKS_PER_NODE");
    char on_all[32];
    snprintf(on_all, sizeof on_all, "%.10s(x%d)", requested ?: "", list->count);
    return requested && list->count > 1 && host_list_set_slurm_slots(list, on_all);
}

static bool find_slurm_hosts(struct host_list *list)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST"), *tasks = getenv("SLURM_TASKS_PER_NODE");
    const char *processors = getenv("SLURM_JOB_CPUS_PER_NODE");
    if (!nodes || !host_list_parse(list, nodes))
        return !nodes;
    if (tasks && (!getenv("SLURM_STEP_NUM_TASKS") || has_value("SLURM_STEP_ID", INTERACTIVE_STEP)))
        return host_list_set_slurm_slots(list, tasks);
    return (tasks && set_slots_within_step(list, tasks)) || !processors ||
           host_list_set_slurm_slots(list, processors);
}

static const char *slurm_host_name(void)
{
    return getenv("SLURMD_NODENAME");
}

static bool is_in_pbs(void)
{
    return getenv("PBS_NODEFILE");
}

// PBS's starters find a host by its line in PBS_NODEFILE, and would go astray in the user's own.
static bool has_nodes_from_pbs(void)
{
    const char *file = getenv("PBS_NODEFILE");
    return file && getenv("PBS_JOBCOOKIE") && has_value("PBS_JOBID", basename(file));
}

static bool find_pbs_hosts(struct host_list *list)
{
    return host_list_read(list, getenv("PBS_NODEFILE"));
}

static char **pbs_nodes(void)
{
    static char **nodes;
    if (!nodes && has_nodes_from_pbs())
        nodes = read_names(getenv("PBS_NODEFILE"));
    return nodes;
}

int scheduler_pbs_number(const char *host)
{
    char **nodes = pbs_nodes();
    for (int index = 0; nodes && nodes[index]; index++)
        if (strcasecmp(nodes[index], host) == 0)
            return index;
    return -1;
}

static const char *pbs_host_name(void)
{
    return has_value("PBS_NODENUM", "0") && pbs_nodes() ? pbs_nodes()[0] : NULL;
}

static bool is_in_lsf(void)
{
    return getenv("LSB_DJOB_HOSTFILE") || getenv("LSB_MCPU_HOSTS");
}

// The file comes first, since scripts point it at a part of the job. It may lie on another host.
static bool find_lsf_hosts(struct host_list *list)
{
    const char *file = getenv("LSB_DJOB_HOSTFILE"), *pairs = getenv("LSB_MCPU_HOSTS");
    if (file && (!pairs || access(file, F_OK) == 0))
        return host_list_read(list, file);
    while (*pairs)
        if (!add_host_and_slots(list, &pairs))
            return vb_fail(false, "LSB_MCPU_HOSTS: %s", vb_failure());
    return true;
}

static bool is_in_grid_engine(void)
{
    return getenv("PE_HOSTFILE");
}

// A line has a host, slots, a queue and processors. A host has a line for each of its queues.
static bool read_queue(void *list, char *line, VB_UNUSED const char *where)
{
    return !line[strspn(line, SPACE)] || add_host_and_slots(list, &(const char *){line});
}

static bool find_grid_engine_hosts(struct host_list *list)
{
    const char *path = getenv("PE_HOSTFILE");
    return text_file_read(path, read_queue, list) &&
           (list->count || vb_fail(false, "%s names no host", path));
}

// The job's script has the file in its own spool folder, and runs on the first host.
static const char *grid_engine_host_name(void)
{
    static char **names;
    char *own_file = vb_format("%s/pe_hostfile", getenv("SGE_JOB_SPOOL_DIR") ?: "");
    if (!names && has_value("PE_HOSTFILE", own_file))
        names = read_names(own_file);
    free(own_file);
    return names ? names[0] : NULL;
}

// Flux is first, since its instances run inside the others' jobs.
static const struct scheduler {
    const char *launcher;
    bool (*is_present)(void), (*can_start)(void); // Without the second, it always can.
    bool (*find_hosts)(struct host_list *list);
    const char *(*host_name)(void);
    const char *host_variables;
} schedulers[] = {
    {"flux", flux_is_present, flux_is_allocation, flux_find_hosts, NULL, "FLUX_URI"},
    {"slurm", is_in_slurm, is_in_slurm_job, find_slurm_hosts, slurm_host_name, ""},
    {"pbs", is_in_pbs, has_nodes_from_pbs, find_pbs_hosts, pbs_host_name,
     "PBS_NODENUM PBS_VNODENUM PBS_TASKNUM PBS_MOMPORT PBS_JOBCOOKIE PBS_JOBDIR NCPUS"},
    {"lsf", is_in_lsf, NULL, find_lsf_hosts, NULL,
     "LSF_PM_TASKID LS_JOBPID LSB_BIND_* RM_CPUTASK* RM_MEMTASK*"},
    {"sge", is_in_grid_engine, NULL, find_grid_engine_hosts, grid_engine_host_name,
     "SGE_HGR_* SGE_BINDING SGE_JOB_SPOOL_DIR QUEUE TMP"},
};

static const struct scheduler *innermost(void)
{
    for (size_t index = 0; index < VB_LENGTH(schedulers); index++)
        if (schedulers[index].is_present())
            return &schedulers[index];
    return NULL;
}

bool scheduler_find_hosts(struct host_list *list)
{
    const struct scheduler *scheduler = innermost();
    return !scheduler || scheduler->find_hosts(list);
}

const char *scheduler_host_name(void)
{
    const struct scheduler *scheduler = innermost();
    return scheduler && scheduler->host_name ? scheduler->host_name() : NULL;
}

const char *scheduler_launcher(void)
{
    const struct scheduler *scheduler = innermost();
    return scheduler && (!scheduler->can_start || scheduler->can_start()) ? scheduler->launcher
                                                                          : NULL;
}

static bool describes_host(const char *entry, const struct scheduler *scheduler)
{
    return (is_listed(entry, SESSION_VARIABLES) && !is_listed(entry, SLURM_REQUESTS)) ||
           (scheduler &&
            (is_listed(entry, GPU_VARIABLES) || is_listed(entry, scheduler->host_variables)));
}

char **scheduler_environment_for_other_hosts(void)
{
    const struct scheduler *scheduler = innermost();
    char **variables = NULL;
    for (char **entry = environ; *entry; entry++)
        if (!describes_host(*entry, scheduler))
            append_text(&variables, *entry);
    return variables;
}

static void unset_all(const char *names)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!is_listed(*entry, names))
            *kept++ = *entry;
    *kept = NULL;
}

void scheduler_unset_gpus(void)
{
    unset_all(GPU_VARIABLES);
}

// A step that asks for no GPUs inherits the job's request, so one task's or all nodes' GPUs. One
// that asks for some per socket gets all that the job has on each node, since steps cannot count
// sockets.
void scheduler_prepare_srun(void)
{
    bool must_ask = getenv("SLURM_GPUS") || getenv("SLURM_GPUS_PER_TASK") ||
                    getenv("SLURM_GPUS_PER_SOCKET") ||
                    strstr(getenv("SLURM_TRES_PER_TASK") ?: "", "gpu");
    unset_all(SLURM_REQUESTS " " SLURM_STEP_OPTIONS);
    if (must_ask) {
        setenv("SLURM_GPUS_PER_SOCKET", "1", true);
        setenv("SLURM_NSOCKETS_PER_NODE", "1", true);
    }
}

void scheduler_take_gpus_from_parent(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/environ", getppid());
    char **entries = read_parts(path, '\0');
    for (char **entry = entries; entry && *entry; entry++)
        if (is_listed(*entry, GPU_VARIABLES))
            putenv(vb_format("%s", *entry));
    vb_texts_free(entries);
}
