// Each row's movement of data through shared memory, written and checked as its MPI program does.
#pragma once

#include "../mesh.h"
#include "queue.h"
#include <sys/uio.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define LEAD (128 * KIB) // How far an exchange sends ahead of what it has received.

static void store(void *to, const void *from, long bytes)
{
#if defined(__x86_64__)
    if (way == PAST_CACHE && bytes >= 64) {
        for (long at = 0; at < bytes / 16; at++)
            _mm_stream_si128((__m128i *)to + at, _mm_loadu_si128((const __m128i *)from + at));
        _mm_sfence();
        return;
    }
#endif
    memcpy(to, from, bytes);
}

static void send_piece(const void *data, long size)
{
    store(start_piece(size), data, size);
    post_piece(size);
}

static void receive_piece(void *data, long size)
{
    memcpy(data, await_piece(size), size);
    end_piece();
}

static void send_bytes(const void *data, long bytes)
{
    for (long at = 0; at < bytes; at += piece_for(bytes))
        send_piece((const char *)data + at, piece_for(bytes));
}

static void receive_bytes(void *data, long bytes)
{
    for (long at = 0; at < bytes; at += piece_for(bytes))
        receive_piece((char *)data + at, piece_for(bytes));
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

static void latency(long bytes)
{
    if (way != BY_CMA) {
        (bytes == 8 ? word_ping_pong : ping_pong)(bytes);
        return;
    }
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            bench_write(outgoing, bytes, ++serial);
        copy_half(rank == sender, bytes);
        if (rank != sender)
            check(bench_holds(incoming, bytes, ++serial));
    }
}

static void exchange(long bytes)
{
    long size = piece_for(bytes);
    serial += 2;
    bench_write(outgoing, bytes, serial + rank);
    for (long to_send = 0, to_receive = 0; to_receive < bytes;) {
        if (to_send < bytes && to_send - to_receive < LEAD) {
            send_piece((char *)outgoing + to_send, size);
            to_send += size;
        } else {
            receive_piece((char *)incoming + to_receive, size);
            to_receive += size;
        }
    }
    check(bench_holds(incoming, bytes, serial + !rank));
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

// As in bench/datatypes.c: 128 planes of 128 doubles, at these distances in doubles.
struct grid {
    long plane_pitch, pitch;
};

#define SIDE 128
#define PLANES_PER_PIECE (PIECE / 8 / SIDE)
#define EACH_CELL(first, planes, statement)                                                        \
    for (long plane = (first), at = 0; plane < (first) + (planes); plane++)                        \
        for (long column = 0; column < SIDE; column++, at++) {                                     \
            uint64_t *cell = cells + plane * grid.plane_pitch + column * grid.pitch;               \
            statement;                                                                             \
        }

INLINE void send_grid(struct grid grid)
{
    uint64_t *restrict cells = outgoing, value = ++serial, stage[PIECE / 8];
    EACH_CELL(0, SIDE, *cell = value + at)
    for (long first = 0; first < SIDE; first += PLANES_PER_PIECE) {
        uint64_t *room = start_piece(PIECE), *restrict packed = way == REUSING ? room : stage;
        EACH_CELL(first, PLANES_PER_PIECE, packed[at] = *cell)
        if (way != REUSING)
            store(room, packed, PIECE);
        post_piece(PIECE);
    }
}

INLINE void receive_grid(struct grid grid)
{
    uint64_t *restrict cells = outgoing, difference = 0, value = ++serial;
    for (long first = 0; first < SIDE; first += PLANES_PER_PIECE) {
        const uint64_t *restrict packed = await_piece(PIECE);
        EACH_CELL(first, PLANES_PER_PIECE, *cell = packed[at])
        end_piece();
    }
    EACH_CELL(0, SIDE, difference |= *cell ^ (value + at))
    check(difference == 0);
}

#define GRID(name, ...)                                                                            \
    static void name(long unused)                                                                  \
    {                                                                                              \
        (void)unused;                                                                              \
        for (int sender = 0; sender < 2; sender++) {                                               \
            if (rank == sender)                                                                    \
                send_grid((struct grid){__VA_ARGS__});                                             \
            else                                                                                   \
                receive_grid((struct grid){__VA_ARGS__});                                          \
        }                                                                                          \
    }

GRID(vector, 4L * SIDE, 4)
GRID(face_x, 130L * 130, 130)
GRID(face_y, 130L * 130, 1)

static void pack_indexed(long unused)
{
    (void)unused;
    if (!mesh.count)
        mesh_make();
    uint64_t *restrict cells = outgoing, *restrict packed = incoming;
    MESH_EACH(cells, packed[at] = *cell)
    __asm__("" : : "r"(packed), "r"(cells) : "memory");
    MESH_EACH(cells, *cell = packed[at])
}

// Both send all, and both add.
static void allreduce(long bytes)
{
    if (bytes == 8) {
        exchange_word(bytes);
        return;
    }
    double *own = (double *)outgoing, *sums = (double *)incoming, base = (double)++serial;
    for (long at = 0; at < bytes / 8; at++)
        own[at] = base + rank;
    long size = piece_for(bytes), count = size / 8;
    send_piece(own, size);
    for (long first = 0; first < bytes / 8; first += count) {
        if (first + count < bytes / 8)
            send_piece(own + first + count, size);
        const double *restrict theirs = await_piece(size);
        for (long at = 0; at < count; at++)
            sums[first + at] = own[first + at] + theirs[at];
        end_piece();
    }
    int wrong = 0;
    for (long at = 0; at < bytes / 8; at++)
        wrong |= sums[at] != 2 * base + 1;
    check(!wrong);
}

static int file; // In the working directory, without a name.

// 16 MiB, in which the processes' blocks take turns.
static void write_all(long block)
{
    static long written_with;
    if (rank == 0 && written_with != block)
        check(ftruncate(file, 0) == 0);
    written_with = block;
    bench_write(outgoing, 8 * MIB, ++serial);
    barrier();
    for (long at = 0; at < 8 * MIB; at += block)
        check(pwrite(file, (char *)outgoing + at, block, 2 * at + rank * block) == block);
}

// The one-sided rows use the idle process's memory as their window.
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

static void put_long(long bytes)
{
    if (rank == 0) {
        bench_write(outgoing, bytes, serial);
        memcpy(in->reusable, outgoing, bytes);
    }
}

static void get_long(long bytes)
{
    static bool is_written;
    if (rank != 0)
        return;
    if (!is_written)
        bench_write((uint64_t *)(in->reusable + bytes), bytes, 1);
    is_written = true;
    memcpy(incoming, in->reusable + bytes, bytes);
    check(bench_holds(incoming, bytes, 1));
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
