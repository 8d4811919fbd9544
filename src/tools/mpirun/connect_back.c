// mpirun sends a random number. The agent sends one too, with its host's name and a tag of all that
// and the port. mpirun answers with another tag of the same.
#include "tools/mpirun/connect_back.h"
#include "tools/mpirun/branch.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/secret.h"
#include "util/tcp_port.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEY_VARIABLE "MPIRUN_KEY"

enum { MOST_UNAUTHENTICATED = 1024 };
enum sender { AGENT, CONTROLLER };

struct greeting {
    struct agent_proof {
        struct vb_secret controllers_number, agents_number;
        int32_t version, port;
        char host[256];
    } claim;
    uint64_t tag;
};

// A connection that has not yet shown the key. When there are too many, the oldest goes.
struct client {
    struct channel channel;
    struct vb_secret number;
};

static void accept_client(struct source *source);

static char key[33]; // In hexadecimal.
static struct source listener = {.events = POLLIN, .ready = accept_client};
static uint16_t own_port;
static struct client *clients;
static size_t client_count;

static uint64_t tag_of(const struct agent_proof *claim, enum sender sender)
{
    char first_half[17] = "";
    memcpy(first_half, key, 16);
    struct vb_secret secret = {{strtoull(first_half, NULL, 16), strtoull(key + 16, NULL, 16)}};
    return vb_siphash(vb_secret_derive(secret, GREETING, sender), claim, sizeof *claim);
}

static bool is_awaited(const struct branch *branch)
{
    return branch->state == BRANCH_STARTING && starters[branch->started_by].calls_back &&
           !branch->awaits_ssh;
}

static struct branch *branch_that_sent(const struct greeting *greeting, const struct client *client)
{
    const struct agent_proof *claim = &greeting->claim;
    if (greeting->tag != tag_of(claim, AGENT) ||
        !vb_secret_equals(claim->controllers_number, client->number) ||
        claim->version != VB_MPIRUN_VERSION || claim->port != own_port)
        return NULL;
    EACH_BRANCH (branch)
        if (is_awaited(branch) && strncmp(branch->name, claim->host, sizeof claim->host) == 0)
            return branch;
    return NULL;
}

void connect_back_stop_if_all_came(void)
{
    if (!listener.position)
        return;
    EACH_BRANCH (branch)
        if (is_awaited(branch))
            return;
    loop_close(&listener);
    for (size_t index = 0; index < client_count; index++)
        channel_close(&clients[index].channel);
}

static void send_without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

// So few bytes always fit a new connection's buffer.
static bool send_all(int fd, const void *bytes, size_t size)
{
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static void check_client(struct channel *channel)
{
    struct greeting greeting;
    if (vb_bytes_size(&channel->input) < sizeof greeting)
        return;
    memcpy(&greeting, vb_bytes_front(&channel->input), sizeof greeting);
    struct branch *branch =
        branch_that_sent(&greeting, VB_CONTAINER(channel, struct client, channel));
    int fd = branch ? fcntl(channel->reader.fd, F_DUPFD_CLOEXEC, 0) : -1;
    channel_close(channel);
    if (fd < 0)
        return;
    send_without_delay(fd);
    send_all(fd, &(uint64_t){tag_of(&greeting.claim, CONTROLLER)}, sizeof(uint64_t));
    channel_open(&branch->channel, fd, fd);
    branch_come_up(branch);
    connect_back_stop_if_all_came();
}

static void accept_client(struct source *source)
{
    static size_t next;
    int fd = accept4(source->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct client *client = &clients[next++ % client_count];
    channel_close(&client->channel);
    *client = (struct client){{.received = check_client}, vb_secret_new()};
    send_all(fd, &client->number, sizeof client->number);
    channel_open(&client->channel, fd, -1);
}

static void set_key(struct vb_secret secret)
{
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, secret.words[0], secret.words[1]);
}

static bool make_key_from(const char *variable)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return vb_fail(false, "%s is not set, so this is no job of that scheduler.", variable);
    struct vb_secret secret;
    for (size_t index = 0; index < VB_LENGTH(secret.words); index++)
        secret.words[index] = vb_siphash((struct vb_secret){{index}}, text, strlen(text));
    set_key(secret);
    return true;
}

int connect_back_listen(int count, const char *key_variable)
{
    if (key_variable && !make_key_from(key_variable))
        return 0;
    if (!*key)
        set_key(vb_secret_new());
    if (!listener.position) {
        if ((listener.fd = vb_tcp_port_open(&own_port)) < 0)
            return 0;
        loop_add(&listener);
        client_count = (size_t)count + MOST_UNAUTHENTICATED;
        free(clients);
        clients = vb_alloc_zeroed(client_count, sizeof *clients);
    }
    return own_port;
}

void connect_back_export_key(void)
{
    setenv(KEY_VARIABLE, key, true);
}

static bool receive_all(int fd, void *bytes, size_t size)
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
    struct agent_proof *claim = &greeting.claim;
    snprintf(claim->host, sizeof claim->host, "%s", host);
    if (!receive_all(fd, &claim->controllers_number, sizeof claim->controllers_number))
        return false;
    greeting.tag = tag_of(claim, AGENT);
    uint64_t answer = 0;
    return send_all(fd, &greeting, sizeof greeting) && receive_all(fd, &answer, sizeof answer) &&
           answer == tag_of(claim, CONTROLLER);
}

static bool take_exported_key(void)
{
    snprintf(key, sizeof key, "%s", getenv(KEY_VARIABLE) ?: "");
    unsetenv(KEY_VARIABLE);
    return *key;
}

// -1 with vb_failure().
static int call(const char *address, const char *port)
{
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(address, port, &wanted, &found), fd = -1;
    if (error)
        return vb_fail(-1, "%s. Let all hosts look that name up", gai_strerror(error));
    for (struct addrinfo *next = found; next && fd < 0; next = next->ai_next) {
        fd = socket(next->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, next->ai_addr, next->ai_addrlen) == 0)
            break;
        vb_failure_set(
            "%s. Behind a firewall, set VERBATIM_TCP_PORTS to ports that it lets through",
            strerror(errno));
        close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

int connect_back(const char *address, const char *port, const char *host, const char *key_variable)
{
    if (!address || !host || !(key_variable ? make_key_from(key_variable) : take_exported_key()))
        quit(2, "--agent is for mpirun's own use, and needs the variables that its starter sets.");
    int fd = call(address, port);
    if (fd < 0)
        quit(1,
             "%s cannot connect to port %s of mpirun's host %s: %s, or use %s\"mpirun "
             "--launcher ssh\".",
             vb_host_name(), port, address, vb_failure(),
             getenv("SLURM_JOB_ID") ? "\"srun --mpi=pmi2\" or " : "");
    send_without_delay(fd);
    if (!is_mpirun(fd, (int)strtol(port, NULL, 10), host))
        quit(1,
             "%s was not answered by its mpirun at port %s of %s. That mpirun has probably ended, "
             "or is of another version of Verbatim.",
             vb_host_name(), port, address);
    return fd;
}
