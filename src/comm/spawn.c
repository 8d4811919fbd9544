// The root opens a port and has the launcher start a job that knows its name. That job connects
// while it starts MPI.
#include "boot/spawn.h"
#include "boot/boot.h"
#include "coll/coll.h"
#include "comm/connect.h"
#include "dt/type.h"
#include "p2p/explain.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <unistd.h>

struct vb_comm *vb_comm_parent;

static int check_commands(struct vb_spawn spawn, int *total)
{
    if (spawn.count <= 0)
        return vb_fail(MPI_ERR_ARG, "count is %d, but must be positive.", spawn.count);
    int sum = 0;
    for (int at = 0; at < spawn.count; at++) {
        if (!spawn.programs[at])
            return vb_fail(MPI_ERR_ARG, "the command is NULL.");
        if (spawn.sizes[at] < 0 || __builtin_add_overflow(sum, spawn.sizes[at], &sum))
            return vb_fail(MPI_ERR_ARG, "cannot start %d processes of %s.", spawn.sizes[at],
                           spawn.programs[at]);
    }
    *total = sum;
    return sum > 0 ? MPI_SUCCESS
                   : vb_fail(MPI_ERR_ARG, "maxprocs is 0. Ask for a process or more.");
}

// With `only_here`, nothing listens for other hosts. False if the children would be on one.
static bool start_children(const struct vb_spawn_command *commands, int count, int total,
                           bool only_here, struct vb_comm *comm, struct vb_contact *contact)
{
    char port[MPI_MAX_PORT_NAME];
    (only_here ? vb_port_open_for_this_host : vb_port_open)(port);
    struct vb_name leader = {.job_size = total};
    vb_outer_wait_begin(vb_explain_collective, comm); // mpirun knows which children are late.
    bool has_answer = vb_boot_spawn(commands, count, port, only_here, &leader.job);
    vb_outer_wait_end();
    if (has_answer && leader.job)
        *contact = vb_port_accept(port, vb_directory_id(leader), comm);
    vb_port_close(port);
    return !has_answer || leader.job;
}

static struct vb_contact launch(struct vb_spawn spawn, int total, struct vb_comm *comm)
{
    struct vb_spawn_command *commands = vb_alloc_zeroed(spawn.count, sizeof *commands);
    for (int at = 0; at < spawn.count; at++) {
        const struct vb_info *info = spawn.infos[at];
        commands[at] = (struct vb_spawn_command){
            .program = spawn.programs[at],
            .arguments = spawn.arguments ? spawn.arguments[at] : NULL,
            .count = spawn.sizes[at],
            .wdir = vb_info_get(info, "wdir"),
            .path = vb_info_get(info, "path"),
            .host = vb_info_get(info, "host"),
            .hostfile = vb_info_get(info, "hostfile"),
        };
    }
    struct vb_contact contact = {.error = MPI_ERR_SPAWN};
    if (vb_boot.host_count > 1 ||
        !start_children(commands, spawn.count, total, true, comm, &contact))
        start_children(commands, spawn.count, total, false, comm, &contact);
    free(commands);
    return contact;
}

int vb_comm_spawn(struct vb_comm *comm, int root, struct vb_spawn spawn, struct vb_comm **made,
                  int *codes)
{
    *made = NULL;
    int total = 0;
    struct vb_contact contact = {0};
    if (comm->rank == root)
        contact.error = check_commands(spawn, &total);
    int error = vb_bcast(&total, sizeof total, vb_type_byte, root, comm);
    if (error)
        return error;
    if (comm->rank == root && !contact.error)
        contact = launch(spawn, total, comm);
    error = vb_leaders_connect(comm, root, contact, made);
    for (int at = 0; codes != MPI_ERRCODES_IGNORE && at < total; at++)
        codes[at] = error ? spawn.failure_code : MPI_SUCCESS;
    return error;
}

int vb_meet_parents(struct vb_comm *all)
{
    struct vb_contact contact = {0};
    if (all->rank == 0)
        contact = vb_port_connect(vb_boot_parent_port(), INT64_MAX, all);
    int error = vb_leaders_connect(all, 0, contact, &vb_comm_parent);
    if (error)
        vb_failure_set("cannot reach the job that spawned this one: %s", vb_failure());
    if (error && vb_boot.fault_tolerant) { // No handler can be set yet, and all jobs would end.
        vb_warn("%s", vb_failure());
        _exit(1);
    }
    if (error)
        return error;
    vb_comm_parent->name = vb_format("MPI_COMM_PARENT");
    return MPI_SUCCESS;
}
