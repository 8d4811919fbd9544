// Whoever binds the name of a dead rank's socket is sent no memory, and is not taken for that rank.
// A living rank is known both where /proc shows it and where only the socket diagnostics do. Nobody
// else can speak for it, even as the same user, which is how others look in some user namespaces.
//
// build: unit
// run: on=host args=proc
// run: on=host args=diagnostics
// run: on=host args=neither
#include "boot/boot.h"
#include "shm/datagram.h"
#include "shm/segment.h"
#include "shm/shm.h"
#include "support/deny.h"
#include "util/clock.h"
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

static socklen_t name_socket(struct sockaddr_un *name, const struct vb_shm_address *address,
                             const char *suffix)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           sprintf(name->sun_path + 1, "verbatim-%016" PRIx64 "%s", vb_shm_socket_of(address),
                   suffix);
}

static int bind_name(const struct vb_shm_address *address, const char *suffix)
{
    struct sockaddr_un name;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    CHECK_EQ(bind(fd, (struct sockaddr *)&name, name_socket(&name, address, suffix)), 0);
    return fd;
}

// Returns how many datagrams there were. None may have a descriptor, or our secret.
static int check_datagrams(int fd)
{
    char bytes[256], control[256];
    for (int count = 0;; count++) {
        struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        ssize_t size = recvmsg(fd, &message, 0);
        if (size < 0)
            return count;
        CHECK_EQ(message.msg_controllen, 0);
        CHECK(!memmem(bytes, size, vb_own_address.shm, sizeof(uint64_t)));
    }
}

// From a socket whose name starts as the peer's does.
static void forge_refusal(const struct vb_peer *peer, const struct vb_shm_address *address)
{
    struct vb_shm_address own;
    memcpy(&own, vb_own_address.shm, sizeof own);
    struct vb_datagram datagram = {.from = vb_directory_name(peer->id),
                                   .kind = VB_DATAGRAM_REFUSAL};
    struct sockaddr_un name;
    int fd = bind_name(address, "x");
    CHECK_GT(sendto(fd, &datagram, sizeof datagram, 0, (struct sockaddr *)&name,
                    name_socket(&name, &own, "")),
             0);
    vb_watch_sleep(VB_SECOND);
    vb_watch_serve();
    CHECK_LT(recv((int)own.descriptor, &datagram, sizeof datagram, 0), 0); // It has been read.
    close(fd);
}

// A process that has opened shared memory, and is stopped.
static struct vb_peer_address start_rank(pid_t *pid)
{
    int ends[2];
    struct vb_peer_address address;
    CHECK_EQ(pipe(ends), 0);
    *pid = fork();
    CHECK_GE(*pid, 0);
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        CHECK(vb_boot_start() && vb_shm_transport.open(NULL));
        CHECK_EQ(write(ends[1], &vb_own_address, sizeof address), sizeof address);
        raise(SIGSTOP);
    }
    CHECK_EQ(read(ends[0], &address, sizeof address), sizeof address);
    return address;
}

static struct vb_peer *another_peer(const struct vb_peer_address *address)
{
    static int count;
    int id = vb_directory_id((struct vb_name){vb_boot.job + 1, count++, 8});
    vb_directory_set_address(id, address);
    return vb_peer_get(id);
}

static struct vb_peer *send_segment(const struct vb_peer_address *address)
{
    struct vb_segment segment;
    struct vb_peer *peer = another_peer(address);
    CHECK(vb_segment_create(&segment, 4096));
    vb_segment_offer(&segment, peer, 1);
    vb_segment_destroy(&segment);
    return peer;
}

static struct vb_peer *probe(const struct vb_peer_address *address)
{
    struct vb_peer *peer = another_peer(address);
    vb_shm_probe(peer);
    return peer;
}

int main(VB_UNUSED int argc, char **argv)
{
    pid_t pid;
    struct vb_peer_address address = start_rank(&pid);
    struct vb_shm_address part;
    memcpy(&part, address.shm, sizeof part);
    if (strcmp(argv[1], "proc") != 0)
        part.pid = 1; // As if it were of another namespace.
    memcpy(address.shm, &part, sizeof part);
    vb_lock();
    vb_watch_open();
    CHECK(vb_boot_start() && vb_shm_transport.open(NULL));
    if (strcmp(argv[1], "neither") == 0) {
        deny_system_call(SYS_socket);
        CHECK(!probe(&address)->failure);
        CHECK_CONTAINS(send_segment(&address)->failure, "VERBATIM_SHM_CHECK_OWNER");
        return 0;
    }

    test_case("a rank that lives");
    const char *failure = send_segment(&address)->failure;
    if (failure && strstr(failure, "unix_diag") && part.pid == 1)
        test_skip("this kernel has no socket diagnostics");
    CHECKF(!failure, "%s", failure);
    CHECK(!probe(&address)->failure);

    test_case("a forger");
    struct vb_peer *peer = probe(&address);
    forge_refusal(peer, &part);
    CHECK(!peer->failure);

    test_case("an impostor");
    CHECK(kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid);
    int impostor = bind_name(&part, "");
    failure = send_segment(&address)->failure;
    check_datagrams(impostor);
    CHECK(failure);
    if (!strstr(failure, "unix_diag")) {
        CHECK_CONTAINS(failure, "It has probably ended");
        CHECK(probe(&address)->failure);
        CHECK_GT(check_datagrams(impostor), 0);
    }
    return 0;
}
