#include "boot/join.h"
#include "boot/boot.h"
#include "boot/descriptors.h"
#include "boot/host_sockets.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define OTHER_VERSION                                                                              \
    "this mpirun belongs to another version of Verbatim. Use the one installed with the library."

static struct invitation {
    uint64_t agent; // 0 if the variable is missing.
    long job, rank, size, pmi_fd;
} invitation;

static int requests = -1;

bool vb_join_is_offered(void)
{
    char *text = getenv(VB_AGENT_VARIABLE);
    if (!getenv("PMI_FD") || !getenv(VB_MPIRUN_VARIABLE))
        return false;
    if (!text)
        return true;
    invitation.agent = strtoull(text, &text, 16);
    long *numbers[] = {&invitation.job, &invitation.rank, &invitation.size, &invitation.pmi_fd};
    for (size_t index = 0; index < VB_LENGTH(numbers); index++)
        *numbers[index] = strtol(text, &text, 10);
    return invitation.rank == vb_number_in("PMI_RANK") &&
           invitation.size == vb_number_in("PMI_SIZE") &&
           invitation.pmi_fd == vb_number_in("PMI_FD") && !getenv("PMI_JOBID");
}

static bool is_our_version(struct vb_reader *message)
{
    return vb_wire_get(message) == VB_MPIRUN_JOB_INFO && vb_wire_get(message) == VB_MPIRUN_VERSION;
}

// The number may have been reused. Ours holds a message, which we leave for the next program.
static bool is_agents(int fd)
{
    char bytes[3 * sizeof(int64_t)];
    struct vb_reader message = {bytes + sizeof(int64_t), bytes + sizeof bytes, false};
    return recv(fd, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT) == sizeof bytes &&
           is_our_version(&message);
}

static int call_agent(void)
{
    struct sockaddr_un address = vb_agent_address(invitation.agent);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)))
        vb_failure_set("a wrapper has closed the descriptor that leads to mpirun, and its agent "
                       "cannot be reached by name (%s). It has ended, or is outside this network "
                       "namespace: there a wrapper must pass descriptors on. To run this program "
                       "alone, unset PMI_FD and PMI_SIZE.",
                       strerror(errno));
    else if (vb_socket_peer(fd).uid != geteuid())
        vb_failure_set(
            "mpirun is another user's, and the descriptor that leads to it is closed. "
            "Run the program as mpirun's user, or have the wrapper pass descriptors on.");
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

// A descriptor of the caller's own, or -1.
static int reach_agent(void)
{
    int inherited = (int)vb_number_in(VB_MPIRUN_VARIABLE);
    if (is_agents(inherited)) {
        int fd = fcntl(inherited, F_DUPFD_CLOEXEC, 0);
        return fd >= 0 ? fd : vb_fail(-1, "cannot call mpirun's agent: %s.", strerror(errno));
    }
    if (invitation.agent)
        return call_agent();
    return vb_inherited_socket(VB_MPIRUN_VARIABLE) < 0 ? -1 : vb_fail(-1, OTHER_VERSION);
}

static bool send_sockets(int agent, int ours[VB_JOIN_SOCKETS])
{
    int theirs[VB_JOIN_SOCKETS], pair[2];
    size_t made = 0;
    for (; made < VB_JOIN_SOCKETS && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
         made++) {
        ours[made] = pair[0];
        theirs[made] = pair[1];
    }
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_JOIN);
    vb_wire_put(&message, invitation.job);
    vb_wire_put(&message, invitation.rank);
    vb_wire_end(&message);
    bool is_sent = false;
    // A user may have only so many descriptors in flight, and the agent may still be forking.
    while (made == VB_JOIN_SOCKETS &&
           !(is_sent =
                 vb_descriptors_send(agent, message.data, vb_bytes_size(&message), theirs, made)) &&
           errno == ETOOMANYREFS)
        poll(NULL, 0, 1);
    if (!is_sent) {
        vb_failure_set(
            "cannot call mpirun's agent: %s.%s", strerror(errno),
            errno == EPIPE ? " A rank's script must wait for the programs that it starts." : "");
        vb_descriptors_close(ours, made);
    }
    vb_descriptors_close(theirs, made);
    vb_bytes_free(&message);
    return is_sent;
}

static void read_job_info(struct vb_reader *message)
{
    vb_boot.rank = (int)vb_wire_get(message);
    vb_boot.size = (int)vb_wire_get(message);
    vb_boot.app_number = (int)vb_wire_get(message);
    vb_boot.job = (uint64_t)vb_wire_get(message);
    vb_boot.universe_size = (int)vb_wire_get(message);
    vb_boot.oversubscribed = vb_wire_get(message);
    vb_boot.fault_tolerant = vb_wire_get(message);
    vb_own_address.host = (uint64_t)vb_wire_get(message);
    invitation.agent = (uint64_t)vb_wire_get(message);
    vb_boot.host_map = vb_format("%s", vb_wire_get_text(message));
    const char *port = vb_wire_get_text(message);
    vb_boot.parent_port = *port ? vb_format("%s", port) : NULL;
}

// After an earlier program of this rank, that takes until the other ranks' have ended too.
static enum vb_join_answer await_answer(int fd)
{
    struct vb_bytes input = {0};
    struct vb_reader message;
    bool is_open = true;
    while (is_open && !vb_wire_take(&input, &message)) {
        int64_t size = vb_bytes_read(&input, fd);
        is_open = size > 0 || (size < 0 && errno == EINTR);
    }
    enum vb_join_answer answer = VB_JOIN_REFUSED;
    if (!is_open)
        vb_failure_set("mpirun has ended this rank.");
    else if (!is_our_version(&message))
        vb_failure_set(OTHER_VERSION);
    else if ((answer = vb_wire_get(&message)) == VB_JOIN_ACCEPTED)
        read_job_info(&message);
    else if (answer == VB_JOIN_REFUSED)
        vb_failure_set("%s", vb_wire_get_text(&message));
    vb_bytes_free(&input);
    return answer;
}

static bool start(void)
{
    int agent = reach_agent(), sockets[VB_JOIN_SOCKETS];
    if (agent < 0)
        return false;
    vb_boot.launcher_pid = vb_socket_peer(agent).pid;
    prctl(PR_SET_PTRACER, vb_boot.launcher_pid); // Under Yama, for our stack in a hang report.
    bool is_sent = send_sockets(agent, sockets);
    close(agent);
    if (!is_sent)
        return false;
    vb_launcher_requests++;
    enum vb_join_answer answer = await_answer(sockets[VB_JOIN_REQUESTS]);
    if (answer != VB_JOIN_ACCEPTED) {
        vb_descriptors_close(sockets, VB_JOIN_SOCKETS);
        return vb_boot.is_ranks_child = answer == VB_JOIN_ALONE;
    }
    if (is_agents((int)vb_number_in(VB_MPIRUN_VARIABLE))) { // Not for what this program starts.
        fcntl((int)vb_number_in(VB_MPIRUN_VARIABLE), F_SETFD, FD_CLOEXEC);
        fcntl((int)vb_number_in("PMI_FD"), F_SETFD, FD_CLOEXEC);
    }
    requests = sockets[VB_JOIN_REQUESTS];
    vb_mpirun_adopt(sockets[VB_JOIN_CONTROL]);
    return true;
}

static void request(enum vb_mpirun_kind kind)
{
    send(requests, &(char){(char)kind}, 1, MSG_NOSIGNAL); // If that fails, so does the answer.
}

static bool fence(void)
{
    request(VB_MPIRUN_FENCE);
    return TEMP_FAILURE_RETRY(recv(requests, &(char){0}, 1, 0)) == 1 ||
           vb_fail(false, "mpirun has ended this rank.");
}

// Abstract names are a network namespace's own.
static bool shares_agents_network(void)
{
    struct sockaddr_un address = vb_agent_address(invitation.agent);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return true;
    bool is_there = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    is_there = is_there || errno != ECONNREFUSED;
    close(fd);
    return is_there;
}

bool vb_join_borrow_sockets(void)
{
    if (shares_agents_network())
        return true;
    request(VB_MPIRUN_BORROW);
    return vb_host_sockets_borrow(requests, false, &vb_own_address.host) ||
           vb_fail(false,
                   "this rank has a network namespace of its own, and cannot get sockets from "
                   "mpirun: %s. Check the limit \"ulimit -n\" of both.",
                   strerror(errno));
}

static bool read_map(struct vb_host_map *hosts)
{
    return vb_host_map_parse(hosts, vb_boot.host_map, vb_boot.size) ||
           vb_fail(false, "mpirun's map of hosts is unreadable. Use the mpirun installed with "
                          "the library.");
}

const struct vb_launcher vb_mpirun_launcher = {.start = start,
                                               .map_hosts = read_map,
                                               .awaits_late_ranks = true,
                                               .publish = vb_mpirun_publish,
                                               .fence = fence,
                                               .ask = vb_mpirun_ask,
                                               .collect = vb_mpirun_collect};
