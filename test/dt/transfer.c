// Random nested types against their type maps, through MPI: packing, external32, and messages whose
// two sides have different layouts. Holes stay untouched, and a type may be freed while in use.
//
// build: model.c realise.c
// run: ranks=1,2 on=shm
// run: ranks=2 on=shm deny=cma
// run: ranks=2 on=ib
// run: ranks=2 on=ib device=mlx5 VERBATIM_P2P_IB_EAGER_LIMIT=8K
// run: ranks=2 on=tcp limit=300
// run: ranks=2 on=tcp socket_buffers=4K only=full limit=600
#include "model.h"
#include "support/mpi_check.h"

static struct rng rng; // The same on both ranks, so each knows the other's data.

static struct sample draw(MPI_Datatype only, int64_t bytes, bool writable)
{
    struct model_rules rules = {.depth = (int)rng_between(&rng, 0, 3), .only = only};
    return sample_draw(&rng, rules, bytes, writable);
}

// None of the model's elements changes its size in external32.
static void reverse_elements(const struct sample *sample, char *packed)
{
    for (int64_t at = 0; at < sample->count * sample->model->entry_count; at++) {
        int size = sample->model->entries[at % sample->model->entry_count].size;
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char byte = packed[low];
            packed[low] = packed[high];
            packed[high] = byte;
        }
        packed += size;
    }
}

static void check_packing(bool external)
{
    enum { START = 3 };
    struct sample sample = draw(0, rng_size(&rng, 5000), true);
    struct layout *layout = &sample.layout;
    char *expected = layout_packed(layout), *packed = test_alloc(START + layout->size);
    char *before = layout_after(layout, NULL, 0), *zeros = test_alloc(layout->size);
    char *blank = layout_after(layout, zeros, layout->size);
    MPI_Count size, position = START, end = START + layout->size;
    if (external)
        reverse_elements(&sample, expected);
    CHECK_OK(external ? MPI_Pack_external_size_c("external32", sample.count, sample.type, &size)
                      : MPI_Pack_size_c(sample.count, sample.type, MPI_COMM_SELF, &size));
    CHECK_EQ(size, layout->size);
    CHECK_OK(external ? MPI_Pack_external_c("external32", layout->origin, sample.count, sample.type,
                                            packed, end, &position)
                      : MPI_Pack_c(layout->origin, sample.count, sample.type, packed, end,
                                   &position, MPI_COMM_SELF));
    CHECK_EQ(position, end);
    CHECK_BYTES(packed + START, expected, size);

    memcpy(layout->memory, blank, layout->memory_size);
    position = START;
    CHECK_OK(external ? MPI_Unpack_external_c("external32", packed, end, &position, layout->origin,
                                              sample.count, sample.type)
                      : MPI_Unpack_c(packed, end, &position, layout->origin, sample.count,
                                     sample.type, MPI_COMM_SELF));
    CHECK_EQ(position, end);
    CHECK_BYTES(layout->memory, before, layout->memory_size);
    char *buffers[] = {expected, packed, before, zeros, blank};
    for (size_t at = 0; at < LENGTH(buffers); at++)
        free(buffers[at]);
    sample_free(sample);
}

// Starts the send or the receive with a type that is freed at once, sometimes from MPI_BOTTOM.
static MPI_Request start(const struct sample *sample, bool sending, int peer, bool from_bottom)
{
    MPI_Datatype type;
    MPI_Request request;
    MPI_Aint address = 0;
    void *buffer = from_bottom ? MPI_BOTTOM : sample->layout.origin;
    if (from_bottom)
        CHECK_OK(MPI_Get_address(sample->layout.origin, &address));
    CHECK_OK(MPI_Type_create_hindexed(1, &sample->count, &address, sample->type, &type));
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_OK(sending ? MPI_Isend(buffer, 1, type, peer, 0, MPI_COMM_WORLD, &request)
                     : MPI_Irecv(buffer, 1, type, peer, 0, MPI_COMM_WORLD, &request));
    CHECK_OK(MPI_Type_free(&type));
    return request; // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): the caller waits.
}

static void check_arrival(const struct sample *from, const struct sample *to, const char *expected,
                          MPI_Request request, int element_size)
{
    MPI_Status status;
    bool fits = from->layout.size <= to->layout.size;
    CHECK_CLASS(MPI_Wait(&request, &status), fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_BYTES(to->layout.memory, expected, to->layout.memory_size);
    if (!fits || to->layout.size == 0)
        return;
    int count, elements;
    int64_t bytes = from->layout.size, size = to->model->size;
    CHECK_OK(MPI_Get_count(&status, to->type, &count));
    CHECK_OK(MPI_Get_elements(&status, to->type, &elements));
    CHECK_EQ(count, bytes % size ? MPI_UNDEFINED : bytes / size);
    CHECK_EQ(elements, bytes / element_size);
}

static void check_message(int sender, int receiver, int64_t most_bytes)
{
    static const MPI_Datatype elements[] = {MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_INTEGER16};
    MPI_Datatype element = elements[rng_below(&rng, LENGTH(elements))];
    int64_t bytes = rng_one_in(&rng, 4) ? rng_below(&rng, most_bytes) : rng_size(&rng, most_bytes);
    struct sample from = draw(element, bytes, false), to = draw(element, from.layout.size, true);
    bool from_bottom = rng_one_in(&rng, 4), unexpected = rng_one_in(&rng, 2);
    int rank = rank_in(MPI_COMM_WORLD), element_size;
    CHECK_OK(MPI_Type_size(element, &element_size));
    MPI_Request send =
        rank == sender ? start(&from, true, receiver, from_bottom) : MPI_REQUEST_NULL;
    if (rank == receiver) {
        char *packed = layout_packed(&from.layout);
        char *expected =
            layout_after(&to.layout, packed,
                         from.layout.size < to.layout.size ? from.layout.size : to.layout.size);
        if (unexpected)
            CHECK_OK(MPI_Probe(sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        check_arrival(&from, &to, expected, start(&to, false, sender, from_bottom), element_size);
        free(packed);
        free(expected);
    }
    CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    sample_free(from);
    sample_free(to);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int size = size_of(MPI_COMM_WORLD);
    int64_t rounds = quick_or_full(400, 5000) / (test_is_emulated() ? 4 : 1);
    for (int round = 0; round < rounds; round++) {
        test_case("round %d", round);
        rng = rng_stream(round);
        check_packing(round % 2);
        check_message(round % size, (round + 1) % size, 1 << 19);
    }
    return MPI_Finalize();
}
