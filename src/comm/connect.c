#include "comm/connect.h"
#include "boot/boot.h"
#include "core/endpoint.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

static int64_t connect_timeout = 600 * VB_SECOND;
VB_SETTING(connect_timeout, "CONNECT_TIMEOUT", VB_DURATION, .live = true,
           .help = "How long MPI_Comm_connect waits at an open port for MPI_Comm_accept, unless "
                   "the info key \"timeout\" gives the seconds.");

static struct vb_contact no_port(void)
{
    return (struct vb_contact){.error = vb_fail(MPI_ERR_PORT, "the root's port name is NULL.")};
}

int vb_comm_accept(struct vb_comm *comm, int root, const char *port, struct vb_comm **made)
{
    struct vb_contact contact = {0};
    if (comm->rank == root)
        contact = port ? vb_port_accept(port, VB_ANY_CALLER, comm) : no_port();
    return vb_leaders_connect(comm, root, contact, made);
}

int vb_comm_connect(struct vb_comm *comm, int root, const char *port, const struct vb_info *info,
                    struct vb_comm **made)
{
    struct vb_contact contact = {0};
    if (comm->rank == root) {
        int64_t seconds = vb_min(vb_info_integer(info, "timeout", -1), INT32_MAX);
        int64_t timeout = seconds >= 0 ? seconds * VB_SECOND : connect_timeout;
        contact = port ? vb_port_connect(port, timeout, comm) : no_port();
    }
    return vb_leaders_connect(comm, root, contact, made);
}

// The user's socket may be blocking or not. False with errno, which is 0 at its end.
static bool move_all(int socket, char *bytes, size_t size, bool sending)
{
    while (size > 0) {
        errno = 0;
        ssize_t moved =
            sending ? send(socket, bytes, size, MSG_NOSIGNAL) : recv(socket, bytes, size, 0);
        if (moved > 0) {
            bytes += moved;
            size -= moved;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = socket, .events = sending ? POLLOUT : POLLIN}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static int swap_port_names(int socket, char *ours, char *theirs)
{
    vb_unlock();
    bool swapped = move_all(socket, ours, MPI_MAX_PORT_NAME, true) &&
                   move_all(socket, theirs, MPI_MAX_PORT_NAME, false);
    int cause = errno;
    vb_lock();
    if (!swapped)
        return vb_fail(MPI_ERR_OTHER,
                       "descriptor %d does not lead to a process in MPI_Comm_join: %s.", socket,
                       cause ? strerror(cause) : "the other end has closed it");
    return MPI_SUCCESS;
}

int vb_comm_join(int socket, struct vb_comm **made)
{
    *made = NULL;
    char ours[MPI_MAX_PORT_NAME] = "", theirs[MPI_MAX_PORT_NAME + 1] = "";
    vb_port_open(ours);
    int error = swap_port_names(socket, ours, theirs);
    if (!error) {
        struct vb_group *self = vb_group_regular(1, vb_boot.rank, 1, NULL);
        struct vb_comm *alone = vb_comm_new(self, NULL, vb_comm_self.errhandler);
        vb_comm_open(alone, vb_context_new());
        struct vb_named_address named;
        if (!vb_address_read(theirs, &named))
            error = vb_fail(MPI_ERR_OTHER,
                            "what came over the socket is not from MPI_Comm_join of this version "
                            "of Verbatim: %s",
                            vb_failure());
        else
            error = vb_leaders_connect(alone, 0, vb_port_meet(ours, theirs, alone), made);
        vb_comm_release(alone);
        vb_group_release(self);
    }
    vb_port_close(ours);
    return error;
}
