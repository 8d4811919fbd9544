// Our mpirun's agent lends the sockets. Under another launcher, the first of a host's ranks to come
// lends its own namespace's to the others, at a socket in any folder that they may share. That file
// exists only within MPI_Init. A rank that finds no lender keeps its own sockets, which serve if
// the others are in the same container.
#include "boot/containers.h"
#include "boot/boot.h"
#include "boot/host_sockets.h"
#include "boot/join.h"
#include "boot/launcher.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/thread.h"
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char *const folders[] = {"/dev/shm", "/tmp"};

static struct pollfd listeners[VB_LENGTH(folders)];
static struct sockaddr_un paths[VB_LENGTH(folders)];
static nfds_t listener_count;
static pthread_t lender;

static struct sockaddr_un path_in(const char *folder, uint64_t number)
{
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    snprintf(path.sun_path, sizeof path.sun_path, "%s/verbatim-%016" PRIx64 "-%" PRIx64, folder,
             vb_boot.job, number);
    return path;
}

// The file appears when it listens already, or not at all. Its mode keeps other users out.
static bool listen_at(const char *folder, struct sockaddr_un path)
{
    struct sockaddr_un draft = path_in(folder, vb_random_word());
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool listens = fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
                   bind(fd, (struct sockaddr *)&draft, sizeof draft) == 0 &&
                   listen(fd, SOMAXCONN) == 0 && link(draft.sun_path, path.sun_path) == 0;
    unlink(draft.sun_path);
    if (!listens) {
        close(fd);
        return false;
    }
    paths[listener_count] = path;
    listeners[listener_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    return true;
}

static void stop_listening(void)
{
    for (; listener_count; listener_count--) {
        unlink(paths[listener_count - 1].sun_path);
        close(listeners[listener_count - 1].fd);
    }
}

// Another user could keep copies of what it lends, or never answer.
static bool borrow_at(struct sockaddr_un path)
{
    struct stat status;
    if (lstat(path.sun_path, &status) != 0 || status.st_uid != geteuid())
        return false;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    struct timeval limit = {.tv_sec = vb_launch_timeout / VB_SECOND + 1};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    bool has_borrowed =
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&path, sizeof path)) == 0 &&
        vb_host_sockets_borrow(fd, true, &vb_own_address.host);
    close(fd);
    return has_borrowed;
}

static bool serve(int listener, uint64_t host)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return false;
    vb_host_sockets_lend(fd, host);
    recv(fd, &(char){0}, 1, 0); // One loan at a time: a user may have few descriptors in flight.
    close(fd);
    return true;
}

// A thread, since the rank must go on to the barrier: nothing else tells that no more will come.
static void *lend(void *host)
{
    for (bool is_open = true; is_open;) {
        poll(listeners, listener_count, -1);
        for (nfds_t index = 0; index < listener_count; index++)
            if (listeners[index].revents)
                is_open &= serve(listeners[index].fd, *(uint64_t *)host);
    }
    return NULL;
}

// True if it has borrowed. A job that is killed here leaves its file, and Slurm may run it again
// under the same name, so there are several to try.
static bool meet_in(const char *folder, int host_index)
{
    enum { NAMES = 4 };
    for (int name = 0; name < NAMES; name++) {
        struct sockaddr_un path = path_in(folder, host_index * NAMES + name);
        if (listen_at(folder, path))
            return false;
        if (borrow_at(path))
            return true;
    }
    return false;
}

static bool borrow_or_lend(int host_index)
{
    for (size_t index = 0; index < VB_LENGTH(folders); index++)
        if (meet_in(folders[index], host_index)) {
            stop_listening();
            return true;
        }
    static uint64_t host;
    host = vb_own_address.host;
    if (!listener_count || vb_thread_start(&lender, "verbatim-lender", lend, &host))
        return true;
    stop_listening();
    return false;
}

// PMIx needs its launcher's network anyway.
bool vb_containers_begin(int host_index)
{
    if (vb_launcher == &vb_mpirun_launcher)
        return vb_join_borrow_sockets();
    int pmi = vb_launcher == &vb_pmi2_launcher ? vb_inherited_socket("PMI_FD") : -1;
    return pmi < 0 || !vb_is_from_other_network(pmi) || vb_boot.local_size == 1 ||
           borrow_or_lend(host_index);
}

void vb_containers_end(void)
{
    if (!listener_count)
        return;
    shutdown(listeners[0].fd, SHUT_RDWR); // Accepting now fails, which ends the thread.
    pthread_join(lender, NULL);
    stop_listening();
}
