// Noncontiguous data between ranks 0 and 1: by a datatype, and packed by hand around a contiguous
// send. Each row is half a ping-pong.
#include "harness.h"
#include "mesh.h"
#include <stddef.h>

#define BYTES (128L * 1024)
#define INLINE static inline __attribute__((always_inline))

enum { BY_TYPE, BY_HAND };

static void *data, *packed;
static long serial; // Makes each message unlike the last.

#define PING_PONG(rounds, send, receive)                                                           \
    for (long turn = 0; turn < 2 * (rounds) && bench_rank < 2; turn++) {                           \
        int other = 1 - bench_rank;                                                                \
        if (turn % 2 == bench_rank)                                                                \
            send;                                                                                  \
        else                                                                                       \
            receive;                                                                               \
    }

static MPI_Datatype type;
static long way;

// Doubles in rows, in planes; the distances are in doubles. They are written and checked as bit
// patterns, so that the time is not spent on conversions.
struct grid {
    long planes, plane_pitch, rows, row_pitch, length;
};

#define EACH_CELL(statement)                                                                       \
    for (long plane = 0, at = 0; plane < grid.planes; plane++)                                     \
        for (long row = 0; row < grid.rows; row++)                                                 \
            for (long column = 0; column < grid.length; column++, at++) {                          \
                uint64_t *cell = cells + plane * grid.plane_pitch + row * grid.row_pitch + column; \
                statement;                                                                         \
            }

INLINE int cell_count(struct grid grid)
{
    return (int)(grid.planes * grid.rows * grid.length);
}

INLINE void send_grid(struct grid grid, int to)
{
    uint64_t *restrict cells = data, *restrict buffer = packed, value = ++serial;
    EACH_CELL(*cell = value + at)
    if (way == BY_TYPE) {
        MPI_Send(cells, 1, type, to, 0, MPI_COMM_WORLD);
        return;
    }
    EACH_CELL(buffer[at] = *cell)
    MPI_Send(buffer, cell_count(grid), MPI_DOUBLE, to, 0, MPI_COMM_WORLD);
}

INLINE void receive_grid(struct grid grid, int from)
{
    uint64_t *restrict cells = data, *restrict buffer = packed, value = ++serial, difference = 0;
    if (way == BY_TYPE) {
        MPI_Recv(cells, 1, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, cell_count(grid), MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EACH_CELL(*cell = buffer[at])
    }
    EACH_CELL(difference |= *cell ^ (value + at))
    bench_check(difference == 0, "a grid");
}

static MPI_Datatype grid_type(struct grid grid)
{
    MPI_Datatype plane, whole;
    MPI_Type_vector((int)grid.rows, (int)grid.length, (int)grid.row_pitch, MPI_DOUBLE, &plane);
    MPI_Type_create_hvector((int)grid.planes, 1, 8 * grid.plane_pitch, plane, &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&plane);
    return whole;
}

// Each shape gets its own code, so that the loops by hand are as good as the compiler can make
// them.
#define GRID(name, ...)                                                                            \
    static void name(long rounds, long argument)                                                   \
    {                                                                                              \
        static MPI_Datatype made;                                                                  \
        const struct grid grid = {__VA_ARGS__};                                                    \
        type = made = made ? made : grid_type(grid);                                               \
        way = argument;                                                                            \
        PING_PONG(rounds, send_grid(grid, other), receive_grid(grid, other))                       \
    }

GRID(vector, 1, 0, BYTES / 8, 4, 1)
GRID(column_2d, 1, 0, 1024, 1026, 1)       // Of 1024 x 1024 cells and their halo.
GRID(face_x, 128, 130L * 130, 128, 130, 1) // Of 128 x 128 x 128.
GRID(face_y, 1, 0, 128, 130L * 130, 128)

struct record {
    int number;
    uint64_t value; // A double's bits.
    char flag;
};

struct __attribute__((packed)) packed_record {
    int number;
    uint64_t value;
    char flag;
};

#define RECORDS (int)(BYTES / sizeof(struct packed_record))
#define PACKED_BYTES (int)(RECORDS * sizeof(struct packed_record))

static void send_records(int to)
{
    struct record *records = data;
    struct packed_record *buffer = packed;
    int base = (int)(++serial % 1000000);
    for (int at = 0; at < RECORDS; at++) {
        records[at].number = base + at;
        records[at].value = (uint64_t)base + at;
        records[at].flag = (char)at;
    }
    if (way == BY_TYPE) {
        MPI_Send(records, RECORDS, type, to, 0, MPI_COMM_WORLD);
        return;
    }
    for (int at = 0; at < RECORDS; at++)
        buffer[at] =
            (struct packed_record){records[at].number, records[at].value, records[at].flag};
    MPI_Send(buffer, PACKED_BYTES, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static void receive_records(int from)
{
    struct record *records = data;
    struct packed_record *buffer = packed;
    if (way == BY_TYPE) {
        MPI_Recv(records, RECORDS, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, PACKED_BYTES, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int at = 0; at < RECORDS; at++) {
            records[at].number = buffer[at].number;
            records[at].value = buffer[at].value;
            records[at].flag = buffer[at].flag;
        }
    }
    int base = (int)(++serial % 1000000);
    uint64_t difference = 0;
    for (int at = 0; at < RECORDS; at++)
        difference |=
            (uint32_t)((records[at].number ^ (base + at)) | (uint8_t)(records[at].flag ^ at)) |
            (records[at].value ^ ((uint64_t)base + at));
    bench_check(difference == 0, "structs");
}

static void structs(long rounds, long argument)
{
    static MPI_Datatype record;
    if (!record) {
        MPI_Aint places[] = {offsetof(struct record, number), offsetof(struct record, value),
                             offsetof(struct record, flag)};
        MPI_Type_create_struct(3, (int[]){1, 1, 1}, places,
                               (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_CHAR}, &record);
        MPI_Type_commit(&record);
    }
    type = record;
    way = argument;
    PING_PONG(rounds, send_records(other), receive_records(other))
}

static void send_mesh(int to)
{
    uint64_t *restrict cells = data, *restrict buffer = packed, value = ++serial;
    MESH_EACH(cells, *cell = value + at)
    if (way == BY_TYPE) {
        MPI_Send(cells, 1, type, to, 0, MPI_COMM_WORLD);
        return;
    }
    MESH_EACH(cells, buffer[at] = *cell)
    MPI_Send(buffer, mesh.count, MPI_DOUBLE, to, 0, MPI_COMM_WORLD);
}

static void receive_mesh(int from)
{
    uint64_t *restrict cells = data, *restrict buffer = packed, value = ++serial, difference = 0;
    if (way == BY_TYPE) {
        MPI_Recv(cells, 1, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, mesh.count, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MESH_EACH(cells, *cell = buffer[at])
    }
    MESH_EACH(cells, difference |= *cell ^ (value + at))
    bench_check(difference == 0, "indexed blocks");
}

static MPI_Datatype mesh_type(void)
{
    static MPI_Datatype made;
    if (!made) {
        mesh_make();
        MPI_Type_indexed(MESH_BLOCKS, mesh.lengths, mesh.starts, MPI_DOUBLE, &made);
        MPI_Type_commit(&made);
    }
    return made;
}

static void indexed(long rounds, long argument)
{
    type = mesh_type();
    way = argument;
    PING_PONG(rounds, send_mesh(other), receive_mesh(other))
}

// With no message, so that only the library's loops count.
static void pack_indexed(long rounds, long unused)
{
    (void)unused;
    type = mesh_type();
    uint64_t *cells = data, *buffer = packed;
    for (long round = 0; round < rounds; round++) {
        uint64_t value = cells[mesh.indices[mesh.count - 1]] = ++serial;
        MPI_Pack(cells, 1, type, buffer, 8 * mesh.count, &(int){0}, MPI_COMM_WORLD);
        MPI_Unpack(buffer, 8 * mesh.count, &(int){0}, cells, 1, type, MPI_COMM_WORLD);
        bench_check(buffer[mesh.count - 1] == value, "packed blocks");
    }
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"vector-128KiB", vector, BY_TYPE, 2, 0},
        {"hand-vector-128KiB", vector, BY_HAND, 2, 0},
        {"struct-128KiB", structs, BY_TYPE, 2, 0},
        {"hand-struct-128KiB", structs, BY_HAND, 2, 0},
        {"halo-2d-8KiB", column_2d, BY_TYPE, 2, 0},
        {"hand-halo-2d-8KiB", column_2d, BY_HAND, 2, 0},
        {"halo-3d-x-128KiB", face_x, BY_TYPE, 2, 0},
        {"hand-halo-3d-x-128KiB", face_x, BY_HAND, 2, 0},
        {"halo-3d-y-128KiB", face_y, BY_TYPE, 2, 0},
        {"hand-halo-3d-y-128KiB", face_y, BY_HAND, 2, 0},
        {"indexed-50000", indexed, BY_TYPE, 2, 0},
        {"hand-indexed-50000", indexed, BY_HAND, 2, 0},
        {"pack-indexed-50000", pack_indexed, 0, 1, 0},
    };
    data = bench_alloc(sizeof(double[130][130][130]));
    packed = bench_alloc(sizeof(double[3 * MESH_BLOCKS]));
    return bench_main(argc, argv, rows, sizeof rows / sizeof *rows, NULL);
}
