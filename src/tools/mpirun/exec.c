// A new process's last steps before it is a rank: its directory, environment and program.
#include "boot/join.h"
#include "boot/rank_mark.h"
#include "tools/mpirun/abi.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/machine.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static _Noreturn void give_up(int entrance_fd, int exit_code, const char *cause)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_CANNOT_START);
    vb_wire_put(&message, exit_code);
    vb_wire_put_text(&message, cause);
    vb_wire_end(&message);
    bool said = write(entrance_fd, message.data, vb_bytes_size(&message)) > 0;
    _exit(said ? exit_code : 1);
}

static bool bind_to(const char *processors)
{
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(numbers, processors);
    int count = hwloc_bitmap_last(numbers) + 1;
    cpu_set_t *set = CPU_ALLOC(count);
    hwloc_cpuset_to_glibc_sched_affinity(NULL, numbers, set, CPU_ALLOC_SIZE(count));
    return sched_setaffinity(0, CPU_ALLOC_SIZE(count), set) == 0;
}

static void put_variables(char **variables)
{
    for (; *variables; variables++)
        putenv(*variables);
}

static void put_number(const char *name, int number)
{
    putenv(vb_format("%s=%d", name, number));
}

// By Hydra's names and by Open MPI's, for scripts.
static void put_place_in_job(const struct plan *plan, int index)
{
    put_number("PMI_RANK", plan->ranks[index].rank);
    put_number("PMI_SIZE", plan->size);
    put_number("MPI_LOCALRANKID", index);
    put_number("MPI_LOCALNRANKS", plan->rank_count);
    put_number("OMPI_COMM_WORLD_RANK", plan->ranks[index].rank);
    put_number("OMPI_COMM_WORLD_SIZE", plan->size);
    put_number("OMPI_COMM_WORLD_LOCAL_RANK", index);
    put_number("OMPI_COMM_WORLD_LOCAL_SIZE", plan->rank_count);
    put_number("OMPI_COMM_WORLD_NODE_RANK", index);
    put_number("OMPI_UNIVERSE_SIZE", plan->universe_size);
}

// mpirun may itself be a task of another launcher, which its ranks must not find.
static void forget_other_launchers(void)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "PMI_", 4) != 0 && strncmp(*entry, "PMIX_", 5) != 0)
            *kept++ = *entry;
    *kept = NULL;
}

// Our own descriptors may lie above the limit that the rank gets back.
static int pass_descriptor(const char *variable, int fd, int still_needed)
{
    int number = VB_FIRST_RANK_FD; // Inherited ones are the user's.
    while (number != fd && (number == still_needed || fcntl(number, F_GETFD) == 0))
        number++;
    dup2(fd, number);
    fcntl(number, F_SETFD, 0);
    put_number(variable, number);
    return number;
}

// With --cleanenv or --containall these two drop all variables but those with a prefix, and each
// rank would take itself for a whole job. Apptainer warns of one that has only the older prefix.
static void pass_into_container(const char *file)
{
    static const char *const ours[] = {
        "PMI_",           "MPI_LOCAL",        "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE",
        OPEN_MPI_STOPPER, VB_MPIRUN_VARIABLE, VB_SETTING_PREFIX};
    if (strcmp(basename(file), "apptainer") != 0 && strcmp(basename(file), "singularity") != 0)
        return;
    for (size_t entry = 0; environ[entry]; entry++)
        for (size_t index = 0; index < VB_LENGTH(ours); index++)
            if (strncmp(environ[entry], ours[index], strlen(ours[index])) == 0) {
                putenv(vb_format("APPTAINERENV_%s", environ[entry]));
                putenv(vb_format("SINGULARITYENV_%s", environ[entry]));
            }
}

static char *search(const char *name, const char *path)
{
    for (const char *next = path; next && *next; next += strcspn(next, ":"), next += *next == ':') {
        int length = (int)strcspn(next, ":");
        char *candidate = length ? vb_format("%.*s/%s", length, next, name) : NULL;
        struct stat status;
        if (candidate && stat(candidate, &status) == 0 && S_ISREG(status.st_mode) &&
            access(candidate, X_OK) == 0)
            return candidate;
        free(candidate);
    }
    return NULL;
}

static const char *find_program(const struct program *program)
{
    const char *name = program->argv[0];
    if (strchr(name, '/'))
        return name;
    const char *paths[] = {program->path, getenv("PATH"), "."};
    for (size_t index = 0; index < VB_LENGTH(paths); index++) {
        const char *found = search(name, paths[index]);
        if (found)
            return found;
    }
    return access(name, F_OK) == 0 ? vb_format("./%s", name) : NULL; // Running it tells why not.
}

static char **in_gdb(const char *file, char **arguments)
{
    putenv(VB_GDB_VARIABLE "=1");
    char **words = NULL;
    append_text(&words, "gdb");
    append_text(&words, "--quiet");
    append_text(&words, "--args");
    append_text(&words, (char *)file);
    while (*++arguments)
        append_text(&words, *arguments);
    return words;
}

void exec_rank(const struct plan *plan, int index, int pmi_fd, int entrance_fd)
{
    const struct program *program = &plan->programs[plan->ranks[index].program];
    const char *processors = plan->ranks[index].processors;
    if (*processors && machine_own_is_real() && !bind_to(processors) && !plan->shares_processors)
        give_up(entrance_fd, 1,
                vb_format("cannot bind it to processors %s: %s", processors, strerror(errno)));
    if (plan->host != LOCAL_HOST)
        put_variables(plan->remote_environment);
    put_variables(plan->environment);
    put_variables(program->environment);
    forget_other_launchers();
    put_place_in_job(plan, index);

    if (chdir(program->directory) == 0)
        setenv("PWD", program->directory, true);
    else if (program->needs_directory)
        give_up(entrance_fd, 1,
                vb_format("cannot enter %s: %s", program->directory, strerror(errno)));
    const char *file = find_program(program);
    if (!file)
        give_up(entrance_fd, 127,
                vb_format("there is no program \"%s\" on PATH or in %s", program->argv[0],
                          get_current_dir_name()));
    abi_use_loader(plan->abi);
    if (plan->size > 1 || *plan->port) {
        abi_stop_open_mpi();
        vb_rank_mark_set(entrance_fd);
    }

    entrance_fd = pass_descriptor(VB_MPIRUN_VARIABLE, entrance_fd, pmi_fd);
    pmi_fd = pass_descriptor("PMI_FD", pmi_fd, -1);
    putenv(vb_format(VB_AGENT_VARIABLE "=%" PRIx64 " %d %d %d %d", agent_name, plan->number,
                     plan->ranks[index].rank, plan->size, pmi_fd));
    putenv(VB_RANK_TAKEN_VARIABLE "="); // To set it then moves nothing under the program's threads.
    pass_into_container(file);
    loop_restore_for_child();
    bool is_debugged = plan->ranks[index].rank == plan->gdb_rank;
    execvp(is_debugged ? "gdb" : file, is_debugged ? in_gdb(file, program->argv) : program->argv);
    int error = errno;
    if (is_debugged)
        give_up(entrance_fd, 127,
                vb_format("cannot run gdb: %s. Install it on that host", strerror(error)));
    give_up(entrance_fd, error == ENOENT ? 127 : 126,
            vb_format("cannot run %s: %s", file,
                      error == ENOENT && access(file, F_OK) == 0
                          ? "its interpreter is missing, or its #! line ends in CRLF"
                          : strerror(error)));
}
