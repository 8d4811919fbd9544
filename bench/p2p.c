// Latency, bandwidth and message rate between ranks 0 and 1.
#include "harness.h"

#define LARGEST (16 * MIB)
#define WINDOW 8
#define BURST 64
#define DEPTH 2048

static uint64_t *outgoing, *incoming;
static uint64_t serial; // Makes each message unlike the last.

static void send_checked(long bytes, int to)
{
    bench_write(outgoing, bytes, ++serial);
    MPI_Send(outgoing, (int)bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static void receive_checked(long bytes, int from)
{
    MPI_Recv(incoming, (int)bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    bench_check(bench_holds(incoming, bytes, ++serial), "a message");
}

static void ping_pong(long rounds, long bytes)
{
    for (long round = 0; round < rounds && bench_rank < 2; round++) {
        if (bench_rank == 0)
            send_checked(bytes, 1);
        receive_checked(bytes, 1 - bench_rank);
        if (bench_rank == 1)
            send_checked(bytes, 0);
    }
}

static void exchange(long rounds, long bytes)
{
    for (long round = 0; round < rounds && bench_rank < 2; round++, serial += 2) {
        MPI_Request requests[2];
        int other = 1 - bench_rank;
        bench_write(outgoing, bytes, serial + bench_rank);
        MPI_Irecv(incoming, (int)bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(outgoing, (int)bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        bench_check(bench_holds(incoming, bytes, serial + other), "an exchange");
    }
}

// Rank 1 posts `count` receives and says so; rank 0 then sends them all.
static void one_window(int count, long bytes, bool reversed)
{
    static MPI_Request requests[DEPTH];
    long words = bytes / 8;
    if (bench_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int sent = 0; sent < count; sent++) {
            int at = reversed ? count - 1 - sent : sent;
            bench_write(outgoing + at * words, bytes, serial + at);
            MPI_Isend(outgoing + at * words, (int)bytes, MPI_BYTE, 1, at, MPI_COMM_WORLD,
                      &requests[sent]);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    } else {
        for (int at = 0; at < count; at++)
            MPI_Irecv(incoming + at * words, (int)bytes, MPI_BYTE, 0, at, MPI_COMM_WORLD,
                      &requests[at]);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (int at = 0; at < count; at++)
            bench_check(bench_holds(incoming + at * words, bytes, serial + at), "a window");
    }
    serial += count;
}

static void windows(long rounds, long bytes)
{
    for (long round = 0; round < rounds && bench_rank < 2; round++)
        one_window(WINDOW, bytes, false);
}

static void bursts(long rounds, long bytes)
{
    for (long round = 0; round < rounds && bench_rank < 2; round++)
        one_window(BURST, bytes, false);
}

static void reversed_bursts(long rounds, long bytes)
{
    for (long round = 0; round < rounds && bench_rank < 2; round++)
        one_window(DEPTH, bytes, true);
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"latency-8B", ping_pong, 8, 2, 0},
        {"latency-1KiB", ping_pong, KIB, 2, 0},
        {"latency-16KiB", ping_pong, 16 * KIB, 2, 0},
        {"latency-64KiB", ping_pong, 64 * KIB, 2, 0},
        {"latency-256KiB", ping_pong, 256 * KIB, 2, 0},
        {"latency-4MiB", ping_pong, 4 * MIB, 2, 0},
        {"latency-", ping_pong, LARGEST, 2, 0},
        {"exchange-4KiB", exchange, 4 * KIB, 1, 0},
        {"exchange-256KiB", exchange, 256 * KIB, 1, 0},
        {"exchange-", exchange, LARGEST, 1, 0},
        {"bandwidth-1MiB", windows, MIB, WINDOW, MIB},
        {"burst-8B", bursts, 8, BURST, 0},
        {"reversed-8B", reversed_bursts, 8, DEPTH, 0},
    };
    outgoing = bench_alloc(LARGEST);
    incoming = bench_alloc(LARGEST);
    return bench_main(argc, argv, rows, sizeof rows / sizeof *rows, NULL);
}
