#include "tools/mpirun/scheduler.h"
#include "tools/mpirun/plan.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool scheduler_find_hosts(struct host_list *list)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST");
    // Within a step, SLURM_TASKS_PER_NODE is the step's and may cover fewer nodes.
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS") ? NULL : getenv("SLURM_TASKS_PER_NODE");
    const char *slots = tasks ? tasks : getenv("SLURM_JOB_CPUS_PER_NODE");
    const char *file =
        getenv("PBS_NODEFILE") ? getenv("PBS_NODEFILE") : getenv("LSB_DJOB_HOSTFILE");
    if (nodes)
        return host_list_parse(list, nodes) && (!slots || host_list_set_slurm_slots(list, slots));
    return !file || host_list_read(list, file);
}

const char *scheduler_host_name(void)
{
    return getenv("SLURMD_NODENAME");
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

char **scheduler_environment_for_other_hosts(void)
{
    static const char *const local[] = {
        "HOSTNAME=",    "HOST=",       "DISPLAY=", "SSH_",  "XDG_RUNTIME_DIR=",
        "XDG_SESSION_", "KRB5CCNAME=", "TMPDIR=",  "SLURM", NULL};
    static const char *const from_slurm[] = {"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=",
                                             "GPU_DEVICE_ORDINAL=", "ZE_AFFINITY_MASK=", NULL};
    bool in_allocation = getenv("SLURM_JOB_ID");
    char **variables = NULL;
    for (char **entry = environ; *entry; entry++)
        if (!starts_with_any(*entry, local) &&
            !(in_allocation && starts_with_any(*entry, from_slurm)))
            append_text(&variables, *entry);
    return variables;
}
