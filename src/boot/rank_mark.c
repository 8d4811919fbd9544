#include "boot/rank_mark.h"
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MARK "verbatim-rank-"

enum { SEARCHED_FDS = 32 };

// The name is abstract, and nobody can connect to it. If it is taken, only a warning is lost.
void vb_rank_mark_set(int socket_fd)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, MARK "%d", getpid());
    (void)!bind(socket_fd, (struct sockaddr *)&name,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length));
}

bool vb_rank_mark_is_inherited(void)
{
    for (int fd = VB_FIRST_RANK_FD; fd < VB_FIRST_RANK_FD + SEARCHED_FDS; fd++) {
        struct sockaddr_un name = {0};
        if (getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
            name.sun_family == AF_UNIX && memcmp(name.sun_path, "\0" MARK, sizeof MARK) == 0)
            return true;
    }
    return false;
}
