// stranger PORT...: calls these ports of node2 without being an MPI process. Some calls say
// nothing, some send junk, and one drips. It says when all are made, and ends once all are hung up
// on.
//
// build: plain
#include "sockets.h"
#include "support/random.h"
#include <arpa/inet.h>
#include <poll.h>

enum { SILENT = 200, SHORT_JUNK = 130, MOST_CALLS = 1000 };

static struct pollfd calls[MOST_CALLS];
static bool drips[MOST_CALLS];
static int call_count;

static void call(int port, const char *junk, size_t size)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr("192.0.2.2")}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, (void *)&address, sizeof address), 0);
    send(fd, junk, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    CHECK_LT(call_count, MOST_CALLS);
    calls[call_count++] = (struct pollfd){fd, POLLRDHUP, 0};
}

static void hang_up(bool abruptly)
{
    int fd = calls[--call_count].fd;
    CHECK_EQ(
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){abruptly, 0}, sizeof(struct linger)),
        0);
    close(fd);
}

static void pester(int port)
{
    static char junk[1 << 18];
    struct rng rng = rng_stream(port);
    for (size_t size = 0; size <= sizeof junk; size = size < SHORT_JUNK ? size + 1 : size * 2) {
        if (rng_one_in(&rng, 2))
            pattern_fill(junk, size, rng_next(&rng));
        else
            memset(junk, rng_one_in(&rng, 2) ? 0 : 0xff, size);
        call(port, junk, size);
        call(port, junk, size);
        hang_up(rng_one_in(&rng, 2));
    }
    for (int count = 0; count < SILENT; count++)
        call(port, NULL, 0);
    drips[call_count] = true;
    call(port, "G", 1);
}

int main(int argc, char **argv)
{
    for (int at = 1; at < argc; at++)
        pester(atoi(argv[at]));
    say_ready();
    for (int open = call_count; open > 0;) {
        usleep(200000);
        CHECK_GE(poll(calls, call_count, 0), 0);
        for (int at = 0; at < call_count; at++)
            if (calls[at].revents) {
                calls[at].fd = -1;
                open--;
            } else if (drips[at] && calls[at].fd >= 0) {
                send(calls[at].fd, "E", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
            }
    }
    return 0;
}
