// MPI_Comm_spawn, as a rank asks for it on its control channel.
#include "tools/mpirun/placement.h"
#include "util/diagnostic.h"
#include "util/memory.h"

static bool read_hostfile(struct host_list *list, const char *directory, const char *name)
{
    char *path = absolute_path(directory, name);
    bool good = host_list_read(list, path);
    free(path);
    return good;
}

static bool read_command(struct vb_reader *request, const char *directory, struct command *command)
{
    struct program *program = &command->program;
    command->count = vb_wire_get_below(request, MOST_RANKS);
    append_text(&program->argv, vb_format("%s", vb_wire_get_text(request)));
    char **arguments = vb_wire_get_texts(request);
    for (char **argument = arguments; *argument; argument++)
        append_text(&program->argv, *argument);
    free(arguments);
    const char *wdir = vb_wire_get_text(request);
    program->directory = absolute_path(directory, wdir);
    program->needs_directory = *wdir;
    program->path = vb_wire_get_text(request);
    const char *host = vb_wire_get_text(request), *hostfile = vb_wire_get_text(request);
    if (request->bad || command->count == 0)
        return vb_fail(false, "a command must have from 1 to %d processes", MOST_RANKS - 1);
    return (!*host || host_list_parse(&command->hosts, host)) &&
           (!*hostfile || read_hostfile(&command->hosts, directory, hostfile));
}

static void free_commands(struct command *commands, int count)
{
    for (int index = 0; index < count; index++) {
        vb_texts_free(commands[index].program.argv);
        free((char *)commands[index].program.directory);
        host_list_free(&commands[index].hosts);
    }
    free(commands);
}

void job_spawn(struct rank *parent, struct vb_reader *request)
{
    if (jobs_are_ending())
        return;
    int64_t request_id = vb_wire_get(request);
    bool only_here = vb_wire_get(request), may_leave = false;
    const char *port = vb_wire_get_text(request), *directory = vb_wire_get_text(request);
    int count = vb_wire_get_below(request, request->end - request->next);
    struct command *commands = vb_alloc_zeroed((size_t)count, sizeof *commands);
    bool good = count > 0 || vb_fail(false, "there is no command");
    for (int index = 0; good && index < count; index++) {
        good = read_command(request, directory, &commands[index]);
        may_leave |= good && placement_may_leave(&commands[index], parent);
    }
    struct job *job = NULL;
    if (good && only_here && may_leave) {
        rank_answer_spawn(parent, request_id, 0, NULL);
    } else if (good && (job = job_start_spawned(commands, count, port))) {
        job->parent = parent;
        job->request_id = request_id;
    } else {
        vb_failure_set("%s.", vb_failure());
        rank_answer_spawn(parent, request_id, 0, vb_failure());
    }
    free_commands(commands, count);
}
