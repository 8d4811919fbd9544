#include "boot/launcher.h"
#include "boot/join.h"
#include "boot/mpirun.h"
#include "boot/rank_mark.h"
#include "util/counter.h"
#include "util/diagnostic.h"
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const struct vb_launcher *vb_launcher; // NULL in a singleton.

uint64_t vb_launcher_requests;
VB_COUNTER(vb_launcher_requests, "launch_requests", VB_EVENTS,
           "Requests to the launcher: a few at start-up, then one for each peer's address.");

long vb_number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : -1;
}

int vb_inherited_socket(const char *variable)
{
    long fd = vb_number_in(variable);
    struct stat status;
    if (fd < 0 || fd > INT_MAX || fstat((int)fd, &status) != 0 || !S_ISSOCK(status.st_mode))
        return vb_fail(-1,
                       "the launcher's connection (%s=%ld) is not open here. A wrapper such as "
                       "sudo or Python's subprocess must pass descriptors on, unless Verbatim's "
                       "mpirun starts it. To run this program "
                       "alone, unset PMI_FD and PMI_SIZE.",
                       variable, fd);
    fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    return (int)fd;
}

static uint64_t hash_of_launch(void)
{
    static const char *const variables[] = {"PMI_FD",       "PMI_RANK",       "PMI_SIZE",
                                            "PMI_JOBID",    "PMIX_NAMESPACE", "PMIX_RANK",
                                            "SLURM_STEP_ID"};
    uint64_t hash = 0;
    for (size_t index = 0; index < VB_LENGTH(variables); index++)
        hash = hash * 31 + vb_hash_text(getenv(variables[index]) ?: "");
    return hash;
}

void vb_rank_note_taken(void)
{
    char text[48];
    snprintf(text, sizeof text, "%d %" PRIx64, getpid(), hash_of_launch());
    setenv(VB_RANK_TAKEN_VARIABLE, text, true);
}

// A program that has replaced the rank's by exec is the next in turn.
bool vb_rank_is_taken(void)
{
    char *text = getenv(VB_RANK_TAKEN_VARIABLE);
    return text && *text && strtol(text, &text, 10) != getpid() &&
           strtoull(text, NULL, 16) == hash_of_launch();
}

// Our mpirun sets Open MPI's variables too, and one of Hydra's that Open MPI does not.
static bool is_only_for_scripts(const char *variable)
{
    return strncmp(variable, "OMPI_", 5) == 0 && getenv("MPI_LOCALNRANKS");
}

bool vb_check_alone(void)
{
    static const struct {
        const char *variable, *remedy;
    } signs[] = {
        {"SLURM_STEP_NUM_TASKS", "Use \"srun --mpi=pmi2\" or \"srun --mpi=pmix\", or mpirun."},
        {"PMI_SIZE", "Use Verbatim's mpirun."},
        {"OMPI_COMM_WORLD_SIZE", "Use Verbatim's mpirun."},
        {"MV2_COMM_WORLD_SIZE", "Use Verbatim's mpirun."},
    };
    if (getenv("PMI_PORT"))
        return vb_fail(false, "the launcher offers PMI only on a port (PMI_PORT). Use Verbatim's "
                              "mpirun, or Hydra 4 without -pmi-port.");
    for (size_t index = 0; index < VB_LENGTH(signs); index++) {
        long tasks = vb_number_in(signs[index].variable);
        if (tasks > 1 && !is_only_for_scripts(signs[index].variable))
            return vb_fail(false,
                           "this is one of %ld tasks, but their launcher offers neither PMI-2 nor "
                           "PMIx. %s If each is meant to be a job of its own, unset %s.",
                           tasks, signs[index].remedy, signs[index].variable);
    }
    if (!getenv("MPI_LOCALNRANKS") && vb_rank_mark_is_inherited())
        vb_warn("this runs as a job of one rank, since a wrapper such as \"env -i\" has dropped "
                "mpirun's variables. To join the job, pass on PMI_* and " VB_MPIRUN_VARIABLE ".");
    return true;
}
