// This process's TCP sockets, as the kernel sees them, and files by which processes take turns.
#pragma once

#include "support/check.h"
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

// The tests' descriptors are all below it.
enum { DESCRIPTORS = 512 };

// TCP_ESTABLISHED or the like, or 0 if it is no TCP socket.
static inline int socket_state(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_state : 0;
}

// Those in any state but listening.
static inline int count_sockets(void)
{
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        int state = socket_state(fd);
        count += state != 0 && state != TCP_LISTEN;
    }
    return count;
}

static inline void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(5000);
}

// Adds a line to the file "ready", which scripts count.
static inline void say_ready(void)
{
    int fd = open("ready", O_WRONLY | O_CREAT | O_APPEND, 0666);
    CHECK_EQ(write(fd, "\n", 1), 1);
    close(fd);
}
