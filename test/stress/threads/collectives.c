// Collectives in their three forms, with predefined operations and users'.
#include "threads.h"

#define IN_SOME_FORM(blocking, nonblocking, ...)                                                   \
    do {                                                                                           \
        MPI_Request request;                                                                       \
        int form = (int)rng_below(&me.team_rng, 3);                                                \
        if (form == 0) {                                                                           \
            blocking(__VA_ARGS__);                                                                 \
        } else if (form == 1) {                                                                    \
            nonblocking(__VA_ARGS__, &request);                                                    \
            complete(1, &request);                                                                 \
        } else {                                                                                   \
            blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request);                                 \
            run_twice_and_free(request);                                                           \
        }                                                                                          \
    } while (0)

static void run_twice_and_free(MPI_Request request)
{
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        complete(1, &request);
    }
    MPI_Request_free(&request);
}

enum movement { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, ALLTOALLV, BARRIER, MOVEMENTS };

static void move(enum movement kind)
{
    MPI_Comm comm = collective_comm();
    int length = draw_length(&me.team_rng, largest / size);
    int root = (int)rng_below(&me.team_rng, size), counts[MOST_RANKS], starts[MOST_RANKS];
    uint64_t key = rng_next(&me.team_rng);
    char *out = test_alloc((size_t)size * length), *in = test_alloc((size_t)size * length);
    for (int peer = 0; peer < size; peer++) {
        pattern_fill(out + peer * length, length, key + rank * size + peer);
        counts[peer] = length;
        starts[peer] = peer * length;
    }
    // What arrives: which block of their own `senders` ranks send, from `first` on.
    int first = 0, senders = size, block = 0;
    switch (kind) {
    case BCAST:
        IN_SOME_FORM(MPI_Bcast, MPI_Ibcast, rank == root ? out : in, length, MPI_BYTE, root, comm);
        first = root, senders = rank != root;
        break;
    case GATHER:
        IN_SOME_FORM(MPI_Gather, MPI_Igather, out, length, MPI_BYTE, in, length, MPI_BYTE, root,
                     comm);
        senders = rank == root ? size : 0;
        break;
    case SCATTER:
        IN_SOME_FORM(MPI_Scatter, MPI_Iscatter, out, length, MPI_BYTE, in, length, MPI_BYTE, root,
                     comm);
        first = root, senders = 1, block = rank;
        break;
    case ALLGATHER:
        IN_SOME_FORM(MPI_Allgather, MPI_Iallgather, out, length, MPI_BYTE, in, length, MPI_BYTE,
                     comm);
        break;
    case ALLTOALL:
        IN_SOME_FORM(MPI_Alltoall, MPI_Ialltoall, out, length, MPI_BYTE, in, length, MPI_BYTE,
                     comm);
        block = rank;
        break;
    case ALLTOALLV:
        IN_SOME_FORM(MPI_Alltoallv, MPI_Ialltoallv, out, counts, starts, MPI_BYTE, in, counts,
                     starts, MPI_BYTE, comm);
        block = rank;
        break;
    default:
        IN_SOME_FORM(MPI_Barrier, MPI_Ibarrier, comm);
        senders = 0;
    }
    for (int at = 0; at < senders; at++)
        CHECK_PATTERN(in + at * length, length, key + (first + at) * size + block);
    free(out);
    free(in);
}

void move_collectively(void)
{
    for (int count = 0; count < 2; count++)
        move((enum movement)rng_below(&me.team_rng, MOVEMENTS));
}

// Of two maps x -> high * x + low, which does not commute.
static uint64_t compose(uint64_t first, uint64_t second)
{
    uint32_t factor = (uint32_t)(second >> 32);
    return (uint64_t)(factor * (uint32_t)(first >> 32)) << 32 |
           (factor * (uint32_t)first + (uint32_t)second);
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes;
    MPI_Type_size(*type, &bytes);
    for (int at = 0; at < *count * bytes / 8; at++)
        ((uint64_t *)inout)[at] = compose(((uint64_t *)in)[at], ((uint64_t *)inout)[at]);
}

struct reduction {
    int count;
    uint64_t key, *out, *in;
    bool is_users;
    MPI_Op op;
};

static uint64_t operand(const struct reduction *reduction, int owner, int at)
{
    return (reduction->key + owner) * (2 * at + 1);
}

static struct reduction reduction_open(int blocks)
{
    struct reduction reduction = {.op = MPI_SUM};
    reduction.count = draw_length(&me.team_rng, largest / blocks) / 8;
    reduction.key = rng_next(&me.team_rng);
    reduction.is_users = rng_one_in(&me.team_rng, 2);
    reduction.out = test_alloc((size_t)8 * blocks * reduction.count);
    reduction.in = test_alloc((size_t)8 * reduction.count);
    for (int at = 0; at < blocks * reduction.count; at++)
        reduction.out[at] = operand(&reduction, rank, at);
    if (reduction.is_users)
        MPI_Op_create(compose_all, false, &reduction.op);
    reduction.op = MPI_Op_fromint(MPI_Op_toint(reduction.op));
    return reduction;
}

// The result is that of the first `ranks` ranks' block `block`.
static void reduction_close(struct reduction *reduction, int ranks, int block)
{
    for (int at = 0; at < reduction->count && ranks > 0; at++) {
        uint64_t expected = operand(reduction, 0, block * reduction->count + at);
        for (int owner = 1; owner < ranks; owner++) {
            uint64_t next = operand(reduction, owner, block * reduction->count + at);
            expected = reduction->is_users ? compose(expected, next) : expected + next;
        }
        CHECK_EQ(reduction->in[at], expected);
    }
    if (reduction->is_users && reduction->op != MPI_OP_NULL)
        MPI_Op_free(&reduction->op);
    free(reduction->out);
    free(reduction->in);
}

#define OPERANDS(r) (r).out, (r).in, (r).count, MPI_UINT64_T, (r).op

void reduce_collectively(void)
{
    MPI_Comm comm = collective_comm();
    struct reduction reduction = reduction_open(size);
    int root = (int)rng_below(&me.team_rng, size), ranks = size, block = 0;
    switch (rng_below(&me.team_rng, 6)) {
    case 0:
        IN_SOME_FORM(MPI_Reduce, MPI_Ireduce, OPERANDS(reduction), root, comm);
        ranks = rank == root ? size : 0;
        break;
    case 1:
        IN_SOME_FORM(MPI_Scan, MPI_Iscan, OPERANDS(reduction), comm);
        ranks = rank + 1;
        break;
    case 2:
        IN_SOME_FORM(MPI_Exscan, MPI_Iexscan, OPERANDS(reduction), comm);
        ranks = rank;
        break;
    case 3:
        IN_SOME_FORM(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, OPERANDS(reduction),
                     comm);
        block = rank;
        break;
    default:
        IN_SOME_FORM(MPI_Allreduce, MPI_Iallreduce, OPERANDS(reduction), comm);
    }
    reduction_close(&reduction, ranks, block);
}

// Their operations and types are freed while they run, and a blocking one passes them.
void overlap_collectives(void)
{
    struct reduction reductions[2];
    MPI_Request requests[2];
    for (int at = 0; at < 2; at++) {
        struct reduction *reduction = &reductions[at];
        *reduction = reduction_open(1);
        MPI_Datatype type = MPI_UINT64_T;
        if (reduction->is_users) {
            MPI_Type_contiguous(1, MPI_UINT64_T, &type);
            MPI_Type_commit(&type);
        }
        MPI_Iallreduce(reduction->out, reduction->in, reduction->count, type, reduction->op,
                       collective_comm(), &requests[at]);
        if (reduction->is_users) {
            MPI_Op_free(&reduction->op);
            MPI_Type_free(&type);
        }
    }
    MPI_Barrier(collective_comm());
    complete(2, requests);
    for (int at = 0; at < 2; at++)
        reduction_close(&reductions[at], size, 0);
}
