#include "boot/descriptors.h"
#include <errno.h>
#include <string.h>
#include <unistd.h>

union descriptor_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(VB_MOST_DESCRIPTORS * sizeof(int))];
};

bool vb_descriptors_send(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
    union descriptor_control control = {.header = {.cmsg_len = CMSG_LEN(count * sizeof(int)),
                                                   .cmsg_level = SOL_SOCKET,
                                                   .cmsg_type = SCM_RIGHTS}};
    memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

int64_t vb_descriptors_receive(int socket, void *bytes, size_t size, int *fds, size_t *count)
{
    union descriptor_control control = {.header = {.cmsg_len = CMSG_LEN(0)}};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(*count * sizeof(int))};
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    *count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(fds, control.bytes + CMSG_LEN(0), *count * sizeof(int));
    return received;
}

void vb_descriptors_close(const int *fds, size_t count)
{
    for (size_t index = 0; index < count; index++)
        close(fds[index]);
}

struct ucred vb_socket_peer(int socket)
{
    struct ucred peer = {-1, (uid_t)-1, (gid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}
