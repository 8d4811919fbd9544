// Which process is a rank's MPI program: see boot/join.h. A rank has one at a time.
#include "boot/common.h"
#include "boot/descriptors.h"
#include "boot/join.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/processes.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_MESSAGE = 8 * VB_KIB };

static void accept_caller(struct source *source);

static struct source listener = {.events = POLLIN, .ready = accept_caller};
static int spare_fd = -1; // So that a caller can be told off when we have no other.

void admission_listen(void)
{
    if (listener.position)
        return;
    agent_name = vb_random_word() | 1;
    struct sockaddr_un address = vb_agent_address(agent_name);
    listener.fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener.fd < 0 || bind(listener.fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener.fd, SOMAXCONN) != 0)
        quit(1, "cannot make a socket for the ranks: %s.", strerror(errno));
    spare_fd = fcntl(listener.fd, F_DUPFD_CLOEXEC, 0);
    loop_add(&listener);
}

static void turn_away(const int *sockets, enum vb_join_answer answer, const char *cause)
{
    struct vb_bytes message = program_begin_answer();
    vb_wire_put(&message, answer);
    vb_wire_put_text(&message, cause);
    vb_wire_end(&message);
    send(sockets[VB_JOIN_REQUESTS], message.data, vb_bytes_size(&message),
         MSG_NOSIGNAL | MSG_DONTWAIT);
    vb_bytes_free(&message);
    vb_descriptors_close(sockets, VB_JOIN_SOCKETS);
}

static void judge(struct child *child, const int *sockets)
{
    pid_t pid = vb_socket_peer(sockets[VB_JOIN_REQUESTS]).pid;
    if (!child || !child->pid)
        turn_away(sockets, VB_JOIN_REFUSED,
                  "this rank has ended. Its script must wait for the programs that it starts.");
    else if (!program_is_running(child))
        program_begin(child, pid, sockets);
    else if (child->program_pid == child->pid || process_descends_from(pid, child->program_pid))
        turn_away(sockets, VB_JOIN_ALONE, "");
    else
        turn_away(sockets, VB_JOIN_REFUSED,
                  "another MPI program is running as this rank. Run them in turn, or unset PMI_FD "
                  "and PMI_SIZE for the one that is to be a job of its own.");
}

static struct child *child_named(struct vb_reader *message)
{
    int64_t job = vb_wire_get(message), rank = vb_wire_get(message);
    EACH_CHILD (child)
        if (child->job->number == job && child->rank == rank)
            return child;
    return NULL;
}

static void fail_for_descriptors(struct child *child)
{
    agent_report_failed_start(child, "mpirun is out of descriptors. Start fewer ranks on this "
                                     "host, or raise \"ulimit -Hn\"");
}

// `child` is NULL for a caller by name. Returns as recv(2) does.
static int64_t receive(int fd, struct child *child)
{
    char bytes[LONGEST_MESSAGE];
    int sockets[VB_JOIN_SOCKETS];
    size_t count = VB_JOIN_SOCKETS;
    int64_t size = vb_descriptors_receive(fd, bytes, sizeof bytes, sockets, &count);
    if (size <= 0)
        return size;
    struct vb_reader message = {bytes, bytes + size, false};
    vb_wire_get(&message); // Its length.
    int64_t kind = vb_wire_get(&message);
    if (kind == VB_MPIRUN_JOIN && count == VB_JOIN_SOCKETS) {
        judge(child ?: child_named(&message), sockets);
        return size;
    }
    if (kind == VB_MPIRUN_JOIN && (child = child ?: child_named(&message))) {
        fail_for_descriptors(child);
    } else if (kind == VB_MPIRUN_CANNOT_START && child) {
        struct vb_bytes report = agent_begin(FROM_CONTROL, child);
        vb_wire_put(&report, kind);
        vb_wire_put_rest(&report, message);
        agent_send(&report);
    }
    vb_descriptors_close(sockets, count);
    return size;
}

static void serve_caller(struct source *source)
{
    if (receive(source->fd, NULL) < 0 && errno == EAGAIN)
        return;
    loop_close(source);
    free(source);
}

static void accept_caller(struct source *source)
{
    int fd = accept4(source->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno == EMFILE) {
        close(spare_fd);
        close(accept4(source->fd, NULL, NULL, SOCK_CLOEXEC));
        spare_fd = fcntl(source->fd, F_DUPFD_CLOEXEC, 0);
    } else if (fd >= 0 && vb_socket_peer(fd).uid != geteuid()) {
        close(fd);
    } else if (fd >= 0) {
        struct source caller = {.fd = fd, .events = POLLIN, .ready = serve_caller};
        loop_add(vb_duplicate(&caller, sizeof caller));
    }
}

// Closing a socket with an unread message, as ranks do, shows here as a reset before what they
// sent.
static void serve_entrance(struct source *source)
{
    int64_t size;
    while ((size = receive(source->fd, VB_CONTAINER(source, struct child, entrance))) > 0 ||
           (size < 0 && errno == ECONNRESET))
        continue;
    if (size == 0 || errno != EAGAIN)
        loop_close(source);
}

// Only another MPI writes there. Without PMI_FD it would run each rank as a job of one.
static void refuse_other_library(struct channel *channel)
{
    agent_report_failed_start(
        VB_CONTAINER(channel, struct child, pmi),
        "the program has loaded another MPI library, which speaks PMI. Link it dynamically and let "
        "LD_AUDIT reach it (in a container, by \"--abi mpich\"), or compile it again with "
        "Verbatim's mpicc");
    channel_close(channel);
}

bool admission_make_entrance(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    struct vb_bytes message = program_begin_answer();
    vb_wire_end(&message);
    bool is_sent = send(ends[0], message.data, vb_bytes_size(&message), 0) > 0;
    vb_bytes_free(&message);
    return is_sent;
}

void admission_open(struct child *child, int entrance_fd, int pmi_fd)
{
    fcntl(entrance_fd, F_SETFL, O_NONBLOCK);
    child->entrance = (struct source){.fd = entrance_fd, .events = POLLIN, .ready = serve_entrance};
    loop_add(&child->entrance);
    child->pmi.received = refuse_other_library;
    channel_open(&child->pmi, pmi_fd, -1);
}

void admission_close(struct child *child)
{
    if (child->entrance.position)
        serve_entrance(&child->entrance);
    loop_close(&child->entrance);
    channel_drain(&child->pmi);
    channel_close(&child->pmi);
}
