// Each row's movement of data through shared memory, written and checked as its MPI program does.
#pragma once

#include "queue.h"
#include <sys/uio.h>

#define STRIDE 4

static void send_bytes(const void *data, long bytes)
{
    long piece = bytes < PIECE ? bytes : PIECE;
    for (long at = 0; at < bytes; at += piece) {
        memcpy(start_piece(piece), (const char *)data + at, piece);
        post_piece(piece);
    }
}

static void receive_bytes(void *data, long bytes)
{
    long piece = bytes < PIECE ? bytes : PIECE;
    for (long at = 0; at < bytes; at += piece) {
        memcpy((char *)data + at, await_piece(piece), piece);
        end_piece();
    }
}

// Each rank copies half, by cross-memory attach. The buffers have the same addresses in both.
static void copy_half(bool sends, long bytes)
{
    struct iovec from = {(char *)outgoing + sends * bytes / 2, bytes / 2};
    struct iovec to = {(char *)incoming + sends * bytes / 2, bytes / 2};
    barrier();
    check((sends ? process_vm_writev(other, &from, 1, &to, 1, 0)
                 : process_vm_readv(other, &to, 1, &from, 1, 0)) == bytes / 2);
    barrier();
}

static void by_cma(long bytes)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            bench_write(outgoing, bytes, ++serial);
        copy_half(rank == sender, bytes);
        if (rank != sender)
            check(bench_holds(incoming, bytes, ++serial));
    }
}

static void burst(long count)
{
    if (rank == 0)
        await();
    else
        post(0);
    for (long at = 0; at < count; at++) {
        if (rank == 0)
            post(++serial);
        else
            check(await() == ++serial);
    }
}

static void send_vector(long count)
{
    serial++;
    for (long at = 0; at < count; at++)
        outgoing[at * STRIDE] = serial + at;
    for (long first = 0; first < count; first += PIECE / 8) {
        uint64_t *restrict piece = start_piece(PIECE);
        for (long at = 0; at < PIECE / 8; at++)
            piece[at] = outgoing[(first + at) * STRIDE];
        post_piece(PIECE);
    }
}

static void receive_vector(long count)
{
    for (long first = 0; first < count; first += PIECE / 8) {
        const uint64_t *restrict piece = await_piece(PIECE);
        for (long at = 0; at < PIECE / 8; at++)
            outgoing[(first + at) * STRIDE] = piece[at];
        end_piece();
    }
    uint64_t difference = 0, value = ++serial;
    for (long at = 0; at < count; at++)
        difference |= outgoing[at * STRIDE] ^ (value + at);
    check(difference == 0);
}

static void vector(long bytes)
{
    for (int sender = 0; sender < 2; sender++)
        (rank == sender ? send_vector : receive_vector)(bytes / 8);
}

// Both send all, and both add.
static void allreduce(long bytes)
{
    double *own = (double *)outgoing, *sums = (double *)incoming, base = (double)++serial;
    for (long at = 0; at < bytes / 8; at++)
        own[at] = base + rank;
    send_bytes(own, PIECE);
    for (long first = 0; first < bytes / 8; first += PIECE / 8) {
        if (first + PIECE / 8 < bytes / 8)
            send_bytes(own + first + PIECE / 8, PIECE);
        const double *restrict theirs = await_piece(PIECE);
        for (long at = 0; at < PIECE / 8; at++)
            sums[first + at] = own[first + at] + theirs[at];
        end_piece();
    }
    int wrong = 0;
    for (long at = 0; at < bytes / 8; at++)
        wrong |= sums[at] != 2 * base + 1;
    check(!wrong);
}

// The one-sided rows use the idle process's ring as their window.
static void put_flush(long unused)
{
    (void)unused;
    if (rank == 0) {
        atomic_store_explicit((_Atomic uint64_t *)in->ring, ++serial, memory_order_relaxed);
        atomic_thread_fence(memory_order_seq_cst);
    } else {
        serial++;
    }
}

static void fetch_add(long unused)
{
    (void)unused;
    if (rank == 0)
        atomic_fetch_add((_Atomic uint64_t *)in->ring, 1);
}

static void accumulate(long bytes)
{
    static double *ones;
    if (!ones) {
        ones = bench_alloc(bytes);
        for (long at = 0; at < bytes / 8; at++)
            ones[at] = 1;
    }
    double *restrict window = (double *)in->ring;
    for (long at = 0; rank == 0 && at < bytes / 8; at++)
        window[at] += ones[at];
}
