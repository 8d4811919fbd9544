// For hosts.sh: interceptor MPIRUN --agent PORT. An impostor without the key listens on a port of
// its own, as it could on a dead mpirun's. Agents that call it give no key away and take no orders,
// and mpirun is not taken in by what they said.
//
// build: plain
#include "support/check.h"
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CHALLENGE 16

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int call(int port)
{
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

// Returns the size of what the agent says to the challenge. It is answered with its own tag.
static size_t meet_agent(char **command, const char *challenge, char *said, size_t room)
{
    struct sockaddr_in address = loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    char port[16];
    snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
    pid_t agent = fork();
    if (agent == 0) {
        CHECK(freopen("agent.out", "w", stderr));
        execl(command[0], command[0], command[1], port, NULL);
        _exit(127);
    }
    int fd = accept(listener, NULL, NULL), status;
    CHECK_EQ(write(fd, challenge, CHALLENGE), CHALLENGE);
    ssize_t size = read(fd, said, room);
    CHECK_GE(size, 8);
    const char *key = test_variable("MPIRUN_KEY", "");
    CHECK_EQ(strlen(key), 32);
    uint64_t second_half = strtoull(key + 16, NULL, 16);
    CHECKF(!memmem(said, size, key + 16, 16) && !memmem(said, size, &second_half, 8),
           "the key travels");
    CHECK_EQ(write(fd, said + size - 8, 8), 8);
    CHECK(waitpid(agent, &status, 0) == agent && WIFEXITED(status) && WEXITSTATUS(status) == 1);
    return size;
}

static void check_dropped(int fd, const char *bytes, size_t size)
{
    char answer;
    CHECK_EQ(write(fd, bytes, size), size);
    CHECK_LE(read(fd, &answer, 1), 0);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 4);
    int port = (int)strtol(argv[3], NULL, 10);
    char challenge[CHALLENGE] = "", said[1024];
    size_t size = meet_agent(argv + 1, challenge, said, sizeof said);
    static const char *const ways[] = {"recorded", "relayed", "junk"};
    for (size_t way = 0; way < LENGTH(ways); way++) {
        test_case("%s", ways[way]);
        int fd = call(port);
        CHECK_EQ(recv(fd, challenge, CHALLENGE, MSG_WAITALL), CHALLENGE);
        if (way == 1)
            size = meet_agent(argv + 1, challenge, said, sizeof said);
        if (way == 2)
            memset(said, 'x', size = sizeof said);
        check_dropped(fd, said, size);
    }
    return 0;
}
