#include "shm/owner.h"
#include "boot/host_sockets.h"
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

// The user of a socket that exists, where the kernel does not tell it.
#define UNTOLD ((uid_t)-1)

// It does not reach into another container, nor into a process that may not be traced.
static bool ask_proc(const struct vb_shm_address *peer, uid_t *user)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%u/fd/%u", (unsigned)peer->pid, peer->descriptor);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISSOCK(status.st_mode) || status.st_ino != peer->inode)
        return false;
    *user = status.st_uid;
    return true;
}

// Users have the numbers of the user namespace where `netlink` was made, which need not be ours.
// False with errno, which is ENOENT if there is no such socket.
static bool ask_diagnostics(uint32_t inode, uid_t *user)
{
    static int netlink = -1;
    if (netlink < 0 && (netlink = vb_host_socket(VB_SOCKET_DIAGNOSTICS)) < 0)
        return false;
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
        return false;
    if (answer.header.nlmsg_type == NLMSG_ERROR) {
        errno = -answer.failure.error;
        return false;
    }
    *user = UNTOLD;
    int left =
        (int)(vb_min(answer.header.nlmsg_len, sizeof answer) - NLMSG_LENGTH(sizeof answer.socket));
    char *attributes = (char *)&answer + NLMSG_LENGTH(sizeof answer.socket);
    for (struct rtattr *part = (void *)attributes; RTA_OK(part, left); part = RTA_NEXT(part, left))
        if (part->rta_type == USER_ATTRIBUTE)
            memcpy(user, RTA_DATA(part), sizeof *user);
    return true;
}

enum vb_owner vb_shm_owner_of(const struct vb_shm_address *peer, const struct vb_shm_address *own)
{
    uid_t theirs, ours;
    struct stat status;
    if (ask_proc(peer, &theirs) && fstat((int)own->descriptor, &status) == 0)
        ours = status.st_uid;
    else if (!ask_diagnostics(own->inode, &ours)) // Without unix_diag, every socket seems gone.
        return VB_OWNER_UNKNOWN;
    else if (!ask_diagnostics(peer->inode, &theirs))
        return errno == ENOENT ? VB_OWNER_GONE : VB_OWNER_UNKNOWN;
    if (theirs != ours)
        return VB_OWNER_OTHER_USER;
    return ours != UNTOLD && peer->owns_socket && own->owns_socket ? VB_OWNER_OWN_USER
                                                                   : VB_OWNER_SOME_USER;
}
