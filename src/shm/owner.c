#include "shm/owner.h"
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

// From Linux 5.3, and missing in older headers.
enum { SHOW_USER = 0x40, USER_ATTRIBUTE = 7 };

// It does not reach into another container, nor into a process that may not be traced.
static enum vb_owner ask_proc(const struct vb_shm_address *peer, uid_t own_user)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%u/fd/%u", peer->pid, peer->descriptor);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISSOCK(status.st_mode) || status.st_ino != peer->inode)
        return VB_OWNER_UNKNOWN;
    return status.st_uid == own_user ? VB_OWNER_OWN_USER : VB_OWNER_OTHER_USER;
}

static enum vb_owner ask_diagnostics(int netlink, uint32_t inode, uid_t own_user)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = inode,
         .udiag_show = SHOW_USER,
         .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct nlmsgerr failure;
            struct unix_diag_msg socket;
        };
        char rest[256];
    } answer;
    if (send(netlink, &question, sizeof question, 0) < 0 ||
        recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) < 0)
        return VB_OWNER_UNKNOWN;
    if (answer.header.nlmsg_type == NLMSG_ERROR) {
        errno = -answer.failure.error;
        return errno == ENOENT ? VB_OWNER_GONE : VB_OWNER_UNKNOWN;
    }
    int left =
        (int)(vb_min(answer.header.nlmsg_len, sizeof answer) - NLMSG_LENGTH(sizeof answer.socket));
    char *attributes = (char *)&answer + NLMSG_LENGTH(sizeof answer.socket);
    for (struct rtattr *part = (void *)attributes; RTA_OK(part, left); part = RTA_NEXT(part, left))
        if (part->rta_type == USER_ATTRIBUTE)
            return memcmp(RTA_DATA(part), &own_user, sizeof own_user) == 0 ? VB_OWNER_OWN_USER
                                                                           : VB_OWNER_OTHER_USER;
    return VB_OWNER_SOME_USER;
}

enum vb_owner vb_shm_owner_of(const struct vb_shm_address *peer, const struct vb_shm_address *own)
{
    struct stat ours = {0};
    fstat((int)own->descriptor, &ours);
    enum vb_owner owner = ask_proc(peer, ours.st_uid);
    if (owner != VB_OWNER_UNKNOWN)
        return owner;
    int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0)
        return VB_OWNER_UNKNOWN;
    owner = ask_diagnostics(netlink, peer->inode, ours.st_uid);
    // A kernel without the module unix_diag says of every socket that it is gone.
    if (owner == VB_OWNER_GONE && ask_diagnostics(netlink, own->inode, ours.st_uid) == owner)
        owner = VB_OWNER_UNKNOWN;
    close(netlink);
    return owner;
}
