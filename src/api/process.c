// Starting and joining processes, and publishing names.
#include "api/bindings.h"
#include "boot/names.h"
#include "comm/connect.h"
#include "generated/processes.h"
#include "util/diagnostic.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int vb_api_comm_spawn_multiple(int count, char **array_of_commands, char ***array_of_argv,
                               const int array_of_maxprocs[], struct vb_info *const array_of_info[],
                               int root, struct vb_comm *comm, struct vb_comm **intercomm,
                               int array_of_errcodes[])
{
    struct vb_spawn spawn = {count,         (const char *const *)array_of_commands,
                             array_of_argv, array_of_maxprocs,
                             array_of_info, vb_abi_code(MPI_ERR_SPAWN)};
    return vb_comm_spawn(comm, root, spawn, intercomm, array_of_errcodes);
}

int vb_api_comm_spawn(const char *command, char **argv, int maxprocs, struct vb_info *info,
                      int root, struct vb_comm *comm, struct vb_comm **intercomm,
                      int array_of_errcodes[])
{
    struct vb_spawn spawn = {1, &command, &argv, &maxprocs, &info, vb_abi_code(MPI_ERR_SPAWN)};
    return vb_comm_spawn(comm, root, spawn, intercomm, array_of_errcodes);
}

int vb_api_publish_name(const char *service_name, struct vb_info *info VB_UNUSED,
                        const char *port_name)
{
    if (strlen(port_name) >= MPI_MAX_PORT_NAME)
        return vb_fail(MPI_ERR_PORT,
                       "the port name has %zu characters, but at most %d are allowed.",
                       strlen(port_name), MPI_MAX_PORT_NAME - 1);
    return vb_names_publish(service_name, port_name) ? MPI_SUCCESS : MPI_ERR_SERVICE;
}

int vb_api_lookup_name(const char *service_name, struct vb_info *info VB_UNUSED, char *port_name)
{
    char *port = vb_names_lookup(service_name);
    if (!port)
        return MPI_ERR_NAME;
    snprintf(port_name, MPI_MAX_PORT_NAME, "%s", port);
    free(port);
    return MPI_SUCCESS;
}
