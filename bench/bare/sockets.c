// What the rows between hosts cost with no MPI: two processes move the same data over one TCP
// connection, with no headers and no matching, and spin on a nonblocking socket.
//
// `sockets listen [ROW...]` prints its port, and `sockets HOST:PORT [ROW...]` prints the times.
#include "pair.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define WINDOW 8
#define BURST 64

static int connection;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "sockets: %s\n", what);
    exit(1);
}

static void check(bool holds)
{
    require(holds, "wrong data");
}

static long moved(ssize_t result)
{
    require(result > 0 || (result < 0 && errno == EAGAIN), "the connection broke");
    return result < 0 ? 0 : result;
}

// Both ways at once, since neither end's buffers need hold a whole message.
static void transfer(const void *from, long to_send, void *to, long to_receive)
{
    for (long sent = 0, got = 0; sent < to_send || got < to_receive;) {
        if (sent < to_send)
            sent +=
                moved(send(connection, (const char *)from + sent, to_send - sent, MSG_DONTWAIT));
        if (got < to_receive)
            got += moved(recv(connection, (char *)to + got, to_receive - got, MSG_DONTWAIT));
    }
}

static void send_bytes(const void *data, long bytes)
{
    transfer(data, bytes, NULL, 0);
}

static void receive_bytes(void *data, long bytes)
{
    transfer(NULL, 0, data, bytes);
}

static void post(uint64_t word)
{
    send_bytes(&word, sizeof word);
}

static uint64_t await(void)
{
    uint64_t word;
    receive_bytes(&word, sizeof word);
    return word;
}

// Rank 1 asks for `count` messages. Rank 0 sends `together` of them in each call.
static void window(long count, long bytes, long together)
{
    long words = bytes / 8;
    if (rank == 0) {
        await();
        for (long at = 0; at < count; at++) {
            bench_write(outgoing + at * words, bytes, serial + at);
            if ((at + 1) % together == 0)
                send_bytes(outgoing + (at + 1 - together) * words, together * bytes);
        }
    } else {
        post(0);
        receive_bytes(incoming, count * bytes);
        for (long at = 0; at < count; at++)
            check(bench_holds(incoming + at * words, bytes, serial + at));
    }
    serial += count;
}

static void bandwidth(long bytes)
{
    window(WINDOW, bytes, 1);
}

static void burst(long count)
{
    window(count, 8, count);
}

// Both send all, and both add.
static void allreduce(long bytes)
{
    double *own = (double *)outgoing, *sums = (double *)incoming, base = (double)++serial;
    for (long at = 0; at < bytes / 8; at++)
        own[at] = base + rank;
    transfer(own, bytes, sums, bytes);
    int wrong = 0;
    for (long at = 0; at < bytes / 8; at++) {
        sums[at] += own[at];
        wrong |= sums[at] != 2 * base + 1;
    }
    check(!wrong);
}

// The one-sided rows are a request from rank 0, and rank 1's answer.
static void put_flush(long bytes)
{
    serial++;
    if (rank == 0) {
        bench_write(outgoing, bytes, serial);
        send_bytes(outgoing, bytes);
        check(await() == serial);
    } else {
        receive_bytes(incoming, bytes);
        post(incoming[0]);
    }
}

static void get_flush(long bytes)
{
    static uint64_t *memory;
    if (!memory)
        bench_write(memory = bench_alloc(4 * MIB), 4 * MIB, 1);
    if (rank == 0) {
        incoming[0] = 0;
        post(bytes);
        receive_bytes(incoming, bytes);
        check(bench_holds(incoming, bytes, 1));
    } else {
        check(await() == (uint64_t)bytes);
        send_bytes(memory, bytes);
    }
}

static void fetch_add(long unused)
{
    static uint64_t counter;
    (void)unused;
    if (rank == 0) {
        post(1);
        check(await() == counter++);
    } else {
        uint64_t old = counter;
        counter += await();
        post(old);
    }
}

static void accumulate(long bytes)
{
    static double *array, total; // Ones on rank 0, and their sums on rank 1.
    long count = bytes / 8;
    if (!array) {
        array = bench_alloc(bytes);
        for (long at = 0; at < count; at++)
            array[at] = rank == 0;
    }
    if (rank == 0) {
        send_bytes(array, bytes);
        check((double)await() == ++total);
    } else {
        receive_bytes(incoming, bytes);
        for (long at = 0; at < count; at++)
            array[at] += ((const double *)incoming)[at];
        post((uint64_t)array[count - 1]);
    }
}

static const struct row rows[] = {
    {"latency-8B", word_ping_pong, 0, 2, 1},
    {"latency-1KiB", ping_pong, KIB, 2, 1},
    {"latency-16KiB", ping_pong, 16 * KIB, 2, 1},
    {"latency-64KiB", ping_pong, 64 * KIB, 2, 1},
    {"latency-256KiB", ping_pong, 256 * KIB, 2, 1},
    {"latency-4MiB", ping_pong, 4 * MIB, 2, 1},
    {"bandwidth-1MiB", bandwidth, MIB, WINDOW, 1},
    {"burst-8B", burst, BURST, BURST, 1},
    {"barrier", exchange_word, 0, 1, 1},
    {"allreduce-8B", exchange_word, 0, 1, 1},
    {"allreduce-1MiB", allreduce, MIB, 1, 1},
    {"bcast-64KiB", ping_pong, 64 * KIB, 2, 1},
    {"alltoall-1KiB", alltoall, KIB, 1, 1},
    {"put-flush-8B", put_flush, 8, 1, 1},
    {"put-flush-4MiB", put_flush, 4 * MIB, 1, 1},
    {"get-flush-8B", get_flush, 8, 1, 1},
    {"get-flush-4MiB", get_flush, 4 * MIB, 1, 1},
    {"fetch-add", fetch_add, 0, 1, 1},
    {"accumulate-64KiB", accumulate, 64 * KIB, 1, 1},
};

static int accept_one(void)
{
    struct sockaddr_in address = {0};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    // Without a bind, the kernel chooses the port.
    require(listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &length) == 0,
            "cannot listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    int accepted = accept(listener, NULL, NULL);
    close(listener);
    return accepted;
}

static int connect_to(char *host)
{
    char *port = strrchr(host, ':');
    require(port, "name the other end as HOST:PORT");
    *port++ = 0;
    struct addrinfo *found, wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    require(getaddrinfo(host, port, &wanted, &found) == 0, "the host has no IPv4 address");
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(caller, found->ai_addr, found->ai_addrlen) == 0, "cannot connect");
    freeaddrinfo(found);
    return caller;
}

int main(int argc, char **argv)
{
    require(argc > 1, "give `listen` or HOST:PORT");
    rank = strcmp(argv[1], "listen") == 0;
    connection = rank ? accept_one() : connect_to(argv[1]);
    require(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0,
            "cannot set TCP_NODELAY");
    outgoing = bench_alloc(WINDOW * MIB);
    incoming = bench_alloc(WINDOW * MIB);
    run_chosen(rows, sizeof rows / sizeof *rows, argc - 1, argv + 1);
    return 0;
}
