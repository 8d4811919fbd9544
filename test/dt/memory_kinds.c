// Buffers that the processor may not touch, on either side or both, with random types: packing,
// local reductions, and messages of every protocol and mode. Holes stay untouched.
//
// build: static model.c realise.c
// run: ranks=1,2 on=shm
// run: ranks=2 on=shm deny=cma
// run: ranks=2 on=ib
// run: ranks=2 on=ib device=mlx5 VERBATIM_P2P_IB_EAGER_LIMIT=8K
// run: ranks=2 on=tcp only=full limit=300
#include "dt/op.h"
#include "model.h"
#include "support/device_memory.h"
#include "support/mpi_check.h"

#define MOST_BYTES (1 << 19)

static struct rng rng; // The same on both ranks, so each knows the other's data.

// A copy of a layout's memory, in either kind.
struct buffer {
    char *memory, *origin;
    int64_t size;
};

static struct buffer place(const struct layout *layout, bool on_device)
{
    int64_t size = layout->memory_size;
    char *memory = device_alloc(layout->memory, size);
    if (!on_device)
        memory = device_view(memory);
    return (struct buffer){
        memory, vb_displace(memory, (intptr_t)layout->origin - (intptr_t)layout->memory), size};
}

static struct buffer place_anywhere(const struct layout *layout)
{
    return place(layout, !rng_one_in(&rng, 3));
}

static void check_same(struct buffer buffer, struct buffer expected)
{
    CHECK_BYTES(device_view(buffer.memory), expected.memory, buffer.size);
}

static struct sample draw(MPI_Datatype only, int64_t bytes)
{
    struct model_rules rules = {.depth = (int)rng_between(&rng, 0, 3), .only = only};
    return sample_draw(&rng, rules, bytes, true);
}

static void pack(bool external, const struct sample *sample, struct buffer from, struct buffer to)
{
    MPI_Count position = 0;
    CHECK_OK(external ? MPI_Pack_external_c("external32", from.origin, sample->count, sample->type,
                                            to.origin, to.size, &position)
                      : MPI_Pack_c(from.origin, sample->count, sample->type, to.origin, to.size,
                                   &position, MPI_COMM_SELF));
    CHECK_EQ(position, sample->layout.size);
}

static void unpack(bool external, const struct sample *sample, struct buffer from, struct buffer to)
{
    MPI_Count position = 0;
    CHECK_OK(external ? MPI_Unpack_external_c("external32", from.origin, from.size, &position,
                                              to.origin, sample->count, sample->type)
                      : MPI_Unpack_c(from.origin, from.size, &position, to.origin, sample->count,
                                     sample->type, MPI_COMM_SELF));
    CHECK_EQ(position, sample->layout.size);
}

static void check_packing(bool external)
{
    struct sample sample = draw(0, rng_size(&rng, 40000));
    struct layout other = layout_new(sample.model, sample.count, 1);
    struct layout flat = {.memory_size = sample.layout.size + 8};
    flat.memory = flat.origin = test_alloc(flat.memory_size);
    struct buffer packed = place_anywhere(&flat), host_packed = place(&flat, false);
    pack(external, &sample, place_anywhere(&sample.layout), packed);
    pack(external, &sample, place(&sample.layout, false), host_packed);
    check_same(packed, host_packed);

    struct buffer unpacked = place_anywhere(&other), host_unpacked = place(&other, false);
    unpack(external, &sample, packed, unpacked);
    unpack(external, &sample, host_packed, host_unpacked);
    check_same(unpacked, host_unpacked);
    layout_free(flat);
    layout_free(other);
    sample_free(sample);
}

static const struct sample *reduced;

static void subtract(void *in, void *inout, int *count, VB_UNUSED MPI_Datatype *type)
{
    const struct layout *layout = &reduced->layout;
    CHECK_EQ(*count, reduced->count);
    for (int64_t at = 0; at < layout->size; at++) {
        int64_t offset = (intptr_t)layout->memory + layout->places[at] - (intptr_t)layout->origin;
        *vb_displace(inout, offset) =
            (char)(*vb_displace(in, offset) - *vb_displace(inout, offset));
    }
}

// Collectives and windows have two more ways in, which no local MPI call reaches.
static void check_inner_reductions(MPI_Op handle, const struct layout *other,
                                   struct buffer expected)
{
    struct vb_op *op = vb_op_of(handle);
    struct vb_type *type = vb_type_of(reduced->type);
    struct buffer left = place_anywhere(&reduced->layout), right = place_anywhere(other);
    struct buffer out = rng_one_in(&rng, 2) ? left : place_anywhere(&reduced->layout);
    vb_lock();
    vb_op_combine(op, left.origin, right.origin, out.origin, reduced->count, type);
    for (int64_t at = 0; at < other->size; at++)
        CHECK_EQ(*(char *)device_view(out.memory + other->places[at]),
                 expected.memory[other->places[at]]);
    if (!vb_op_is_user(op)) {
        char *packed = layout_packed(&reduced->layout);
        struct vb_cursor target;
        vb_cursor_init(&target, right.origin, reduced->count, type);
        vb_op_accumulate(op, type->element, &target, packed, target.size);
        check_same(right, expected);
        free(packed);
    }
    vb_unlock();
}

static void check_reduction(MPI_Op op, MPI_Datatype element)
{
    struct sample sample = draw(element, rng_size(&rng, 40000));
    struct layout other = layout_new(sample.model, sample.count, 1);
    struct buffer result = place_anywhere(&other), expected = place(&other, false);
    reduced = &sample;
    CHECK_OK(MPI_Reduce_local(place_anywhere(&sample.layout).origin, result.origin, sample.count,
                              sample.type, op));
    CHECK_OK(
        MPI_Reduce_local(sample.layout.origin, expected.origin, sample.count, sample.type, op));
    check_same(result, expected);
    check_inner_reductions(op, &other, expected);
    reduced = NULL;
    layout_free(other);
    sample_free(sample);
}

enum mode {
    STANDARD,
    SYNCHRONOUS,
    BUFFERED,
    PERSISTENT,
    MATCHED,
    PARTITIONED,
    EXCHANGE,
    REPLACE,
    MODES
};

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows only some of these calls.
static MPI_Request start_send(enum mode mode, const struct sample *sample, void *buffer, int peer)
{
    MPI_Request request;
    int count = sample->count;
    MPI_Datatype type = sample->type;
    if (mode == SYNCHRONOUS) {
        CHECK_OK(MPI_Issend(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
    } else if (mode == BUFFERED) {
        CHECK_OK(MPI_Ibsend(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
    } else if (mode == PERSISTENT) {
        CHECK_OK(MPI_Send_init(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
        CHECK_OK(MPI_Start(&request));
    } else if (mode == PARTITIONED) {
        int parts = count % 2 ? 1 : 2;
        CHECK_OK(MPI_Psend_init(buffer, parts, count / parts, type, peer, 0, MPI_COMM_WORLD,
                                MPI_INFO_NULL, &request));
        CHECK_OK(MPI_Start(&request));
        for (int part = parts - 1; part >= 0; part--)
            CHECK_OK(MPI_Pready(part, request));
    } else {
        CHECK_OK(MPI_Isend(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
    }
    return request;
}

static MPI_Request start_receive(enum mode mode, const struct sample *sample, void *buffer,
                                 int peer)
{
    MPI_Request request;
    int count = sample->count;
    MPI_Datatype type = sample->type;
    if (mode == PERSISTENT) {
        CHECK_OK(MPI_Recv_init(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
        CHECK_OK(MPI_Start(&request));
    } else if (mode == PARTITIONED) {
        CHECK_OK(MPI_Precv_init(buffer, 1, count, type, peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                                &request));
        CHECK_OK(MPI_Start(&request));
    } else if (mode == MATCHED) {
        MPI_Message message;
        CHECK_OK(MPI_Mprobe(peer, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Imrecv(buffer, count, type, &message, &request));
    } else {
        CHECK_OK(MPI_Irecv(buffer, count, type, peer, 0, MPI_COMM_WORLD, &request));
    }
    return request;
}

static void finish(MPI_Request request)
{
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (request != MPI_REQUEST_NULL)
        CHECK_OK(MPI_Request_free(&request));
}

// Both ranks send to each other, or one to itself.
static void exchange(enum mode mode, const struct sample *from, void *sent, const struct sample *to,
                     void *received, int peer)
{
    if (mode == REPLACE) {
        CHECK_OK(MPI_Sendrecv_replace(received, to->count, to->type, peer, 0, peer, 0,
                                      MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    } else if (mode == EXCHANGE) {
        CHECK_OK(MPI_Sendrecv(sent, from->count, from->type, peer, 0, received, to->count, to->type,
                              peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    } else if (mode != MATCHED && rng_one_in(&rng, 2)) {
        MPI_Request receive = start_receive(mode, to, received, peer);
        CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
        if (mode == STANDARD)
            CHECK_OK(MPI_Send(sent, from->count, from->type, peer, 0, MPI_COMM_WORLD));
        else
            finish(start_send(mode, from, sent, peer));
        finish(receive);
    } else {
        MPI_Request send = start_send(mode, from, sent, peer);
        if (mode == STANDARD)
            CHECK_OK(MPI_Recv(received, to->count, to->type, peer, 0, MPI_COMM_WORLD,
                              MPI_STATUS_IGNORE));
        else
            finish(start_receive(mode, to, received, peer));
        finish(send);
    }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void check_message(enum mode mode, int rank, int peer)
{
    int64_t bytes = rng_one_in(&rng, 4) ? rng_below(&rng, MOST_BYTES) : rng_size(&rng, MOST_BYTES);
    struct sample from = draw(MPI_INT, bytes), other = draw(MPI_INT, from.layout.size);
    bool is_alike = mode == PARTITIONED || mode == REPLACE || other.layout.size < from.layout.size;
    const struct sample *to = is_alike ? &from : &other;
    struct layout ours = layout_new(from.model, from.count, rank);
    struct layout theirs = layout_new(from.model, from.count, peer);
    struct layout before = layout_new(to->model, to->count, mode == REPLACE ? rank : 2);
    int64_t kinds = rng_below(&rng, 16) >> (2 * rank);
    struct buffer sent = place(&ours, kinds & 1), received = place(&before, kinds & 2);
    exchange(mode, &from, sent.origin, to, received.origin, peer);
    char *packed = layout_packed(&theirs), *expected = layout_after(&before, packed, theirs.size);
    CHECK_BYTES(device_view(received.memory), expected, received.size);
    free(expected);
    free(packed);
    layout_free(before);
    layout_free(theirs);
    layout_free(ours);
    sample_free(other);
    sample_free(from);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    device_open();
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Op subtraction;
    CHECK_OK(MPI_Op_create(subtract, false, &subtraction));
    for (int round = 0; round < quick_or_full(400, 4000) / (test_is_emulated() ? 4 : 1); round++) {
        test_case("round %d, mode %d", round, round % MODES);
        rng = rng_stream(round);
        if (size == 1) {
            check_packing(round % 2);
            check_reduction(MPI_SUM, MPI_INT);
            check_reduction(MPI_MAXLOC, MPI_SHORT_INT);
            check_reduction(subtraction, 0);
        }
        check_message(round % MODES, rank, (rank + 1) % size);
        device_free_all();
    }
    CHECK_OK(MPI_Op_free(&subtraction));
    return MPI_Finalize();
}
