#include "tools/mpirun/starter.h"
#include "tools/mpirun/flux.h"
#include "tools/mpirun/scheduler.h"
#include "util/memory.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct starter starters[] = {
    [SSH] = {"ssh", "rsh", "HOST", .runs_shell = true},
    // These arguments are for messages: one srun starts many.
    [SRUN] = {"srun", "slurm", "-N1 -w HOST", .calls_back = true},
    // It carries output only as text.
    [FLUX_EXEC] = {"flux", "flux", "exec --noinput --rank HOST", flux_number, .calls_back = true},
    // Their tasks have no input, and no PBS_NODEFILE with which to start others.
    [PBS_TMRSH] = {"pbs_tmrsh", "pbs", "HOST", .calls_back = true, .key_variable = "PBS_JOBCOOKIE",
                   .is_flat = true},
    [PBSDSH] = {"pbsdsh", "pbs", "-n HOST --", scheduler_pbs_number, .calls_back = true,
                .key_variable = "PBS_JOBCOOKIE", .is_flat = true},
    // Its manual does not promise that the streams pass unchanged, nor that a task may run it.
    [BLAUNCH] = {"blaunch", "lsf", "-n HOST", .runs_shell = true, .calls_back = true,
                 .is_flat = true},
    [QRSH] = {"qrsh", "sge", "-inherit HOST", .runs_shell = true},
};

// A job's PATH need not have the scheduler's own folder.
static char *folders_to_search(enum starter_kind kind)
{
    const char *path = getenv("PATH") ?: "/usr/bin:/bin";
    if (kind == QRSH && getenv("SGE_ROOT") && getenv("ARC"))
        return vb_format("%s:%s/bin/%s", path, getenv("SGE_ROOT"), getenv("ARC"));
    if (kind == BLAUNCH && getenv("LSF_BINDIR"))
        return vb_format("%s:%s", path, getenv("LSF_BINDIR"));
    if (kind == PBS_TMRSH && getenv("PBS_EXEC"))
        return vb_format("%s:%s/bin", path, getenv("PBS_EXEC"));
    return vb_format("%s", path);
}

char *starter_find(enum starter_kind kind)
{
    char *folders = folders_to_search(kind), *rest, *file = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder && !file;
         folder = strtok_r(NULL, ":", &rest)) {
        file = vb_format("%s/%s", folder, starters[kind].program);
        if (access(file, X_OK) != 0) {
            free(file);
            file = NULL;
        }
    }
    free(folders);
    return file;
}

bool starter_is_installed(enum starter_kind kind)
{
    char *file = starter_find(kind);
    bool is_installed = file;
    free(file);
    return is_installed;
}

enum starter_kind starter_named(const char *name)
{
    enum starter_kind found = STARTER_COUNT;
    for (enum starter_kind kind = 0; kind < STARTER_COUNT; kind++)
        if ((strcasecmp(name, starters[kind].program) == 0 ||
             strcasecmp(name, starters[kind].other_name) == 0) &&
            (found == STARTER_COUNT ||
             (!starter_is_installed(found) && starter_is_installed(kind))))
            found = kind;
    return found;
}

char *starter_arguments(enum starter_kind kind, const char *host)
{
    const struct starter *starter = &starters[kind];
    if (kind == PBS_TMRSH && scheduler_pbs_number(host) < 0) // It makes the same number itself.
        return NULL;
    const char *before = starter->arguments, *mark = strstr(before, "HOST"),
               *after = mark + strlen("HOST");
    int length = (int)(mark - before), number = starter->number ? starter->number(host) : 0;
    if (number < 0)
        return NULL;
    return starter->number ? vb_format("%.*s%d%s", length, before, number, after)
                           : vb_format("%.*s%s%s", length, before, host, after);
}
