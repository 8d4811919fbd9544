// mpirun sends a random number. The agent sends one too, with its host's name and a tag of all that
// and the port. mpirun answers with another tag of the same.
#include "tools/mpirun/callback.h"
#include "tools/mpirun/head.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/secret.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEY_VARIABLE "MPIRUN_KEY"

enum { MOST_STRANGERS = 1024 };
enum speaker { AGENT, HEAD };

struct greeting {
    struct claim {
        struct vb_secret heads_number, agents_number;
        int32_t version, port;
        char host[256];
    } claim;
    uint64_t tag;
};

// A connection that has not yet shown the key. When there are too many, the oldest goes.
struct caller {
    struct channel channel;
    struct vb_secret number;
};

static void accept_caller(struct source *source);

static char key[33]; // In hexadecimal.
static struct source listener = {.events = POLLIN, .ready = accept_caller};
static int own_port;
static struct caller *callers;
static size_t caller_count;

static uint64_t tag_of(const struct claim *claim, enum speaker speaker)
{
    char first_half[17] = "";
    memcpy(first_half, key, 16);
    struct vb_secret secret = {{strtoull(first_half, NULL, 16), strtoull(key + 16, NULL, 16)}};
    return vb_siphash(vb_secret_derive(secret, GREETING, speaker), claim, sizeof *claim);
}

static struct host *host_that_sent(const struct greeting *greeting, const struct caller *caller)
{
    const struct claim *claim = &greeting->claim;
    if (greeting->tag != tag_of(claim, AGENT) ||
        !vb_secret_equals(claim->heads_number, caller->number) ||
        claim->version != VB_MPIRUN_VERSION || claim->port != own_port)
        return NULL;
    EACH_HOST (host)
        if (host->state == HOST_STARTING && host->shares_starter &&
            strncmp(host->name, claim->host, sizeof claim->host) == 0)
            return host;
    return NULL;
}

static void stop_listening_if_all_came(void)
{
    EACH_HOST (host)
        if (host->state == HOST_STARTING && host->shares_starter)
            return;
    loop_remove(&listener);
    close(listener.fd);
    for (size_t index = 0; index < caller_count; index++)
        channel_close(&callers[index].channel);
}

static void send_without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

// So few bytes always fit a new connection's buffer.
static bool tell(int fd, const void *bytes, size_t size)
{
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static void check_caller(struct channel *channel)
{
    struct greeting greeting;
    if (vb_buffer_size(&channel->input) < sizeof greeting)
        return;
    memcpy(&greeting, vb_buffer_front(&channel->input), sizeof greeting);
    struct host *host = host_that_sent(&greeting, VB_CONTAINER(channel, struct caller, channel));
    int fd = host ? fcntl(channel->reader.fd, F_DUPFD_CLOEXEC, 0) : -1;
    channel_close(channel);
    if (fd < 0)
        return;
    send_without_delay(fd);
    tell(fd, &(uint64_t){tag_of(&greeting.claim, HEAD)}, sizeof(uint64_t));
    host->state = HOST_UP;
    channel_open(&host->channel, fd, fd);
    stop_listening_if_all_came();
}

static void accept_caller(struct source *source)
{
    static size_t next;
    int fd = accept4(source->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = &callers[next++ % caller_count];
    channel_close(&caller->channel);
    *caller = (struct caller){{.received = check_caller}, vb_secret_new()};
    tell(fd, &caller->number, sizeof caller->number);
    channel_open(&caller->channel, fd, -1);
}

// On all addresses, of both families where the kernel has both.
int callback_listen(int count)
{
    if (!*key) {
        struct vb_secret secret = vb_secret_new();
        snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, secret.words[0], secret.words[1]);
    }
    if (!listener.slot) {
        listener.fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (listener.fd >= 0)
            setsockopt(listener.fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        else
            listener.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (listener.fd < 0 || listen(listener.fd, SOMAXCONN) != 0)
            return 0;
        loop_add(&listener);
        caller_count = (size_t)count + MOST_STRANGERS;
        free(callers);
        callers = vb_alloc_zeroed(caller_count, sizeof *callers);
    }
    struct sockaddr_in6 address = {0}; // An IPv4 address has its port in the same place.
    getsockname(listener.fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return own_port = ntohs(address.sin6_port);
}

void callback_export_key(void)
{
    setenv(KEY_VARIABLE, key, true);
}

static bool hear(int fd, void *bytes, size_t size)
{
    for (ssize_t got; size > 0; size -= got, bytes = (char *)bytes + got)
        if ((got = TEMP_FAILURE_RETRY(recv(fd, bytes, size, 0))) <= 0)
            return false;
    return true;
}

static bool is_mpirun(int fd, int port, const char *host)
{
    struct greeting greeting = {
        .claim = {.agents_number = vb_secret_new(), .version = VB_MPIRUN_VERSION, .port = port}};
    struct claim *claim = &greeting.claim;
    snprintf(claim->host, sizeof claim->host, "%s", host);
    if (!hear(fd, &claim->heads_number, sizeof claim->heads_number))
        return false;
    greeting.tag = tag_of(claim, AGENT);
    uint64_t answer = 0;
    return tell(fd, &greeting, sizeof greeting) && hear(fd, &answer, sizeof answer) &&
           answer == tag_of(claim, HEAD);
}

int callback_connect(const char *port)
{
    const char *address = getenv("SLURM_LAUNCH_NODE_IPADDR");
    const char *given_key = getenv(KEY_VARIABLE), *host = getenv("SLURMD_NODENAME");
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    if (!address || !given_key || !host || getaddrinfo(address, port, &wanted, &found) != 0)
        quit(2, "--agent is for mpirun's own use.");
    snprintf(key, sizeof key, "%s", given_key);
    unsetenv(KEY_VARIABLE);
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) != 0)
        quit(1,
             "%s cannot connect to port %s of mpirun's host %s: %s. Behind a firewall, use "
             "\"srun --mpi=pmi2\" or \"mpirun --launcher ssh\".",
             vb_host_name(), port, address, strerror(errno));
    freeaddrinfo(found);
    send_without_delay(fd);
    if (!is_mpirun(fd, (int)strtol(port, NULL, 10), host))
        quit(1,
             "%s was not answered by its mpirun at port %s of %s. That mpirun has probably ended, "
             "or is of another version of Verbatim.",
             vb_host_name(), port, address);
    return fd;
}
