#include "shm/datagram.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "boot/host_sockets.h"
#include "boot/trust.h"
#include "shm/owner.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define NAME_PREFIX "verbatim-"

static int64_t checks_owner = true;
VB_SETTING(checks_owner, "SHM_CHECK_OWNER", VB_BOOLEAN,
           .help = "Before sharing memory with a rank, check that no other user has taken over its "
                   "socket's name. Switch it off only on hosts that you have to yourself.");

struct delayed_datagram {
    struct vb_list link;
    struct vb_peer *to;
    struct vb_datagram datagram;
    int fd;
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

static void receive_datagrams(struct vb_watch *watch);
static void send_delayed(struct vb_timer *timer);

static struct vb_watch own_socket = {.ready = receive_datagrams};
static int calling_socket; // Connected to one peer after another. It has no name.
static struct vb_shm_address own_address;
static vb_datagram_receiver *receiver;
static struct vb_list delayed = VB_LIST_INIT(delayed);
static struct vb_timer retry = {.expired = send_delayed};

// By peer id. They outlast connections.
static struct vb_rank_table addresses;
static struct vb_map foreign_sockets; // Of other users who gave that id before we had its address.

// Users that a user namespace does not map all look alike there, and may look like our own. So a
// datagram also shows that its sender knows the receiver's secret. The sender's own travels masked,
// since whoever has taken a dead receiver's name may read it.
static uint64_t derive(const struct vb_shm_address *address, const char *purpose)
{
    return vb_siphash((struct vb_secret){{address->secret}}, purpose, strlen(purpose));
}

uint64_t vb_shm_socket_of(const struct vb_shm_address *address)
{
    return derive(address, "socket");
}

bool vb_shm_shares_pids(const struct vb_shm_address *address)
{
    return address->pid_namespace == own_address.pid_namespace;
}

static socklen_t name_socket(struct sockaddr_un *name, uint64_t socket)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(name->sun_path + 1, sizeof name->sun_path - 1, NAME_PREFIX "%016" PRIx64, socket);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

// The inverse, or 0.
static uint64_t socket_named(const struct sockaddr_un *name, socklen_t length)
{
    struct sockaddr_un exact;
    uint64_t socket = strtoull(name->sun_path + 1 + strlen(NAME_PREFIX), NULL, 16);
    return length == name_socket(&exact, socket) && memcmp(name, &exact, length) == 0 ? socket : 0;
}

bool vb_datagram_open(vb_datagram_receiver *receive, size_t ring_capacity)
{
    struct sockaddr_un name;
    struct stat status, pids = {0};
    int on = 1;
    own_address.secret = vb_random_word();
    own_socket.fd = vb_host_socket(VB_SOCKET_OWN);
    calling_socket = vb_host_socket(VB_SOCKET_CALLING);
    if (own_socket.fd < 0 || calling_socket < 0 || fstat(own_socket.fd, &status) != 0 ||
        setsockopt(own_socket.fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        bind(own_socket.fd, (struct sockaddr *)&name,
             name_socket(&name, vb_shm_socket_of(&own_address))) != 0)
        return vb_fail(false, "cannot open the socket that ranks on one host meet by: %s.",
                       strerror(errno));
    stat("/proc/self/ns/pid", &pids);
    own_address = (struct vb_shm_address){.secret = own_address.secret,
                                          .descriptor = own_socket.fd,
                                          .inode = status.st_ino,
                                          .pid_namespace = pids.st_ino,
                                          .pid = getpid(),
                                          .ring_kib = ring_capacity / VB_KIB,
                                          .owns_socket = status.st_uid == geteuid()};
    memcpy(vb_own_address.shm, &own_address, sizeof own_address);
    receiver = receive;
    vb_watch_add(&own_socket);
    return true;
}

static const struct vb_shm_address *known_address(const struct vb_peer *peer)
{
    return vb_rank_table_get(&addresses, peer->id);
}

static const struct vb_shm_address *learn_address(struct vb_peer *peer, const void *address)
{
    if (address && !known_address(peer))
        vb_rank_table_put(&addresses, vb_boot.size, peer->id,
                          vb_duplicate(address, sizeof own_address));
    return known_address(peer);
}

const struct vb_shm_address *vb_shm_address_of(struct vb_peer *peer)
{
    vb_lock_process();
    const struct vb_peer_address *whole = known_address(peer) ? NULL : vb_peer_address(peer);
    return learn_address(peer, whole ? whole->shm : NULL);
}

static bool transmit(int from, struct msghdr message, struct vb_datagram *datagram)
{
    datagram->from = vb_directory_name(vb_boot.rank);
    message.msg_iov = &(struct iovec){datagram, sizeof *datagram};
    message.msg_iovlen = 1;
    return sendmsg(from, &message, MSG_NOSIGNAL) >= 0;
}

// To whoever has the name: only the peer can read a secret from it.
static bool send_bare(uint64_t socket, struct vb_datagram *datagram)
{
    struct sockaddr_un name;
    socklen_t length = name_socket(&name, socket);
    return transmit(own_socket.fd, (struct msghdr){.msg_name = &name, .msg_namelen = length},
                    datagram);
}

// Unlike a name, a connection does not pass to another socket.
static enum vb_owner connect_to(const struct vb_shm_address *address)
{
    struct sockaddr_un name;
    if (connect(calling_socket, (struct sockaddr *)&name,
                name_socket(&name, vb_shm_socket_of(address))) != 0)
        return errno == ECONNREFUSED ? VB_OWNER_GONE : VB_OWNER_UNKNOWN;
    return checks_owner ? vb_shm_owner_of(address, &own_address) : VB_OWNER_SOME_USER;
}

static void hear_refusal(struct vb_peer *from, uint64_t refusal)
{
    if (refusal == VB_REFUSED_USER)
        vb_peer_fail(from, "it runs as another user, and only one user's processes share memory. "
                           "Run both as the same user, or set VERBATIM_TRANSPORT=ib for both.");
    else
        vb_peer_fail(from, "it could not make or map a ring of shared memory. Check the limits "
                           "\"ulimit -n\", \"ulimit -f\" and \"ulimit -v\" of both.");
}

static bool is_dispensable(const struct vb_datagram *datagram)
{
    return datagram->kind == VB_DATAGRAM_WAKE || datagram->kind == VB_DATAGRAM_SPOOL ||
           datagram->kind == VB_DATAGRAM_DOORBELL;
}

// False with errno. True also if it has failed the peer.
static bool send_with_descriptor(struct vb_peer *to, const struct vb_shm_address *address,
                                 struct vb_datagram *datagram, int fd)
{
    uint64_t socket = vb_shm_socket_of(address);
    enum vb_owner owner = connect_to(address);
    if (owner == VB_OWNER_GONE || (owner == VB_OWNER_UNKNOWN && is_dispensable(datagram))) {
        errno = ECONNREFUSED;
        return false;
    }
    if (owner == VB_OWNER_UNKNOWN && errno == EMFILE)
        return send_bare(socket, datagram); // Its receiver reports that.
    if (owner == VB_OWNER_UNKNOWN) {
        vb_peer_fail(to,
                     "cannot tell whose its socket is (%s). Between containers that takes the "
                     "kernel module unix_diag. Have it loaded, or on a host that has no other "
                     "users set VERBATIM_SHM_CHECK_OWNER=0.",
                     strerror(errno));
        return send_bare(socket, datagram);
    }
    // Another user's process can answer, and learn of the trouble, only from a socket with a name.
    struct vb_datagram wake = *datagram;
    wake.kind = VB_DATAGRAM_WAKE;
    if (owner != VB_OWNER_OWN_USER)
        send_bare(socket, &wake);
    if (owner == VB_OWNER_OTHER_USER) {
        hear_refusal(to, VB_REFUSED_USER);
        return true;
    }
    union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                                        .cmsg_level = SOL_SOCKET,
                                        .cmsg_type = SCM_RIGHTS}};
    memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr message = {.msg_control = &control, .msg_controllen = CMSG_SPACE(sizeof fd)};
    return transmit(calling_socket, message, datagram);
}

static void fail_absent(struct vb_peer *peer, int error)
{
    const struct vb_peer_address *address = vb_directory_known_address(peer->id);
    if (address && address->host != vb_own_address.host)
        vb_peer_fail(peer,
                     "it is in another network namespace of this host, and this launcher leaves "
                     "the two no way to meet. Start the job with Verbatim's mpirun, or give each "
                     "rank a container in which /dev/shm or /tmp is the host's.");
    else
        vb_peer_fail(peer,
                     "it does not answer on this host (%s). It has probably ended: look for an "
                     "earlier message from it.",
                     strerror(error));
}

// False if it is worth trying again.
static bool try_to_send(struct vb_peer *to, struct vb_datagram *datagram, int fd)
{
    const struct vb_shm_address *address = vb_shm_address_of(to);
    errno = 0;
    if (!address)
        return to->failure;
    datagram->password = derive(address, "password");
    datagram->from_address = own_address;
    datagram->from_address.secret ^= derive(address, "mask");
    if (fd < 0 ? send_bare(vb_shm_socket_of(address), datagram)
               : send_with_descriptor(to, address, datagram, fd))
        return true;
    if (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == EINTR)
        return false;
    if (!is_dispensable(datagram))
        fail_absent(to, errno);
    return true;
}

// Datagrams in a row may share a descriptor, as the offers of one segment do.
static int descriptor_at(const struct vb_list *link)
{
    return link == &delayed ? -1 : VB_CONTAINER(link, struct delayed_datagram, link)->fd;
}

static int keep_descriptor(int fd)
{
    int last = descriptor_at(delayed.previous);
    struct stat wanted, kept;
    bool is_kept =
        fstat(fd, &wanted) == 0 && fstat(last, &kept) == 0 && wanted.st_ino == kept.st_ino;
    return is_kept ? last : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static void send_delayed(struct vb_timer *timer)
{
    bool can_pass_descriptors = true; // The limit is the user's, and each try costs an owner check.
    VB_LIST_EACH (link, &delayed) {
        struct delayed_datagram *late = VB_CONTAINER(link, struct delayed_datagram, link);
        bool is_wanted = !late->to->failure || late->datagram.kind == VB_DATAGRAM_REFUSAL;
        if (is_wanted && late->fd >= 0 && !can_pass_descriptors)
            continue;
        if (is_wanted && !try_to_send(late->to, &late->datagram, late->fd)) {
            can_pass_descriptors &= errno != ETOOMANYREFS;
            continue;
        }
        if (late->fd >= 0 && late->fd != descriptor_at(link->previous) &&
            late->fd != descriptor_at(link->next))
            close(late->fd);
        vb_list_remove(link);
        free(late);
    }
    if (!vb_datagram_is_drained())
        vb_timer_set(timer, VB_MILLISECOND);
}

void vb_datagram_send(struct vb_peer *to, struct vb_datagram datagram, int fd)
{
    vb_lock_process();
    datagram.endpoint = to->endpoint_index;
    to = to->main;
    if (try_to_send(to, &datagram, fd))
        return;
    // If no descriptor is left, the datagram goes without: its receiver reports that.
    struct delayed_datagram *late = VB_NEW(struct delayed_datagram);
    *late = (struct delayed_datagram){
        .to = to, .datagram = datagram, .fd = fd < 0 ? -1 : keep_descriptor(fd)};
    vb_list_append(&delayed, &late->link);
    if (!vb_timer_is_set(&retry))
        vb_timer_set(&retry, VB_MILLISECOND);
}

bool vb_datagram_delays_segment(void)
{
    VB_LIST_EACH (link, &delayed)
        if (VB_CONTAINER(link, struct delayed_datagram, link)->datagram.kind == VB_DATAGRAM_SEGMENT)
            return true;
    return false;
}

void vb_datagram_refuse(struct vb_peer *peer)
{
    vb_peer_fail(peer, "%s", vb_failure());
    vb_datagram_send(
        peer, (struct vb_datagram){.kind = VB_DATAGRAM_REFUSAL, .token = VB_REFUSED_RESOURCES}, -1);
}

// Only the first is a datagram, which another user's process refuses. More would pile up at a
// stopped peer until they filled our own socket's buffer.
void vb_shm_probe(struct vb_peer *peer)
{
    vb_lock_process();
    bool is_first = !known_address(peer);
    const struct vb_shm_address *address = vb_shm_address_of(peer);
    if (address && is_first)
        vb_datagram_send(peer, (struct vb_datagram){.kind = VB_DATAGRAM_WAKE}, -1);
    if (address && connect_to(address) == VB_OWNER_GONE)
        fail_absent(peer, ECONNREFUSED);
}

void vb_datagram_address_arrived(struct vb_peer *peer)
{
    uint64_t socket = (uintptr_t)vb_map_remove(&foreign_sockets, vb_key(peer->id));
    const struct vb_shm_address *address = socket ? vb_shm_address_of(peer) : NULL;
    if (address && vb_shm_socket_of(address) == socket)
        hear_refusal(peer, VB_REFUSED_USER);
    send_delayed(&retry);
}

bool vb_datagram_is_drained(void)
{
    return vb_list_is_empty(&delayed);
}

// Keeps one descriptor, closes any others, and says whether the sender looks like our own user.
static bool read_control(struct msghdr *message, int *fd)
{
    struct ucred sender = {.uid = (uid_t)-1};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
        if (part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof *fd) {
            if (*fd >= 0)
                close(*fd);
            memcpy(fd, CMSG_DATA(part) + at, sizeof *fd);
        }
    }
    return sender.uid == getuid();
}

// Of another user's datagram, only the sending socket can be believed: the kernel names that.
static void refuse_other_user(const struct vb_datagram *datagram, uint64_t socket)
{
    if (socket && datagram->from.job == vb_boot.job && datagram->from.rank < vb_boot.size &&
        !vb_shm_address_of(vb_peer_get(datagram->from.rank)))
        vb_map_put(&foreign_sockets, vb_key(datagram->from.rank), (void *)(uintptr_t)socket);
    VB_EACH_PEER (peer)
        if (known_address(peer) && vb_shm_socket_of(known_address(peer)) == socket)
            hear_refusal(peer, VB_REFUSED_USER);
    // Answers that another user leaves unread count against our socket's buffer.
    int unread = 0;
    ioctl(own_socket.fd, SIOCOUTQ, &unread);
    if (datagram->kind != VB_DATAGRAM_REFUSAL && unread < 64 * VB_KIB)
        send_bare(socket,
                  &(struct vb_datagram){.kind = VB_DATAGRAM_REFUSAL, .token = VB_REFUSED_USER});
}

static void accept_datagram(const struct vb_datagram *datagram, int fd)
{
    int id = vb_trust_id(datagram->from);
    if (id < 0 || datagram->endpoint >= VB_ENDPOINTS)
        return;
    struct vb_peer *from = vb_peer_get(id);
    learn_address(from, &datagram->from_address);
    if (datagram->kind == VB_DATAGRAM_REFUSAL)
        hear_refusal(from, datagram->token);
    else
        receiver(vb_peer_on((int)datagram->endpoint, id), datagram, fd);
}

static bool receive_datagram(void)
{
    struct vb_datagram datagram;
    struct iovec body = {&datagram, sizeof datagram};
    union control control;
    struct sockaddr_un sender = {0};
    struct msghdr message = {.msg_name = &sender,
                             .msg_namelen = sizeof sender - 1,
                             .msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(own_socket.fd, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return false;
    int fd = -1;
    bool is_own_user = read_control(&message, &fd);
    if (size == sizeof datagram && vb_name_is_possible(datagram.from)) {
        datagram.from_address.secret ^= derive(&own_address, "mask");
        if (is_own_user && datagram.password == derive(&own_address, "password"))
            accept_datagram(&datagram, fd);
        else
            refuse_other_user(&datagram, socket_named(&sender, message.msg_namelen));
    }
    if (fd >= 0)
        close(fd);
    return true;
}

static void receive_datagrams(VB_UNUSED struct vb_watch *watch)
{
    for (int count = 0; count < 64 && receive_datagram(); count++)
        continue;
}
