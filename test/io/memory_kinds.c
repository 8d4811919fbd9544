// Reads and writes of buffers that neither the processor nor the kernel may touch, in every form,
// view and representation. The file gets the bytes that the host's buffers give it.
//
// build: static
// run: ranks=3 on=shm,ib
// run: ranks=3 on=shm VERBATIM_IO_SUBGROUP_RANKS=1 only=full
// run: ranks=3 on=tcp only=full limit=300
#include "files.h"
#include "support/device_memory.h"
#include "support/random.h"

#define MOST 200000 // Longs, which exceed the piece that an independent access stages.

static struct rng rng; // The same on all ranks.
static int rank, size;
static int stride; // Of the longs in memory.

static int negate_to_file(void *values, VB_UNUSED MPI_Datatype type, int count, void *stored,
                          VB_UNUSED MPI_Offset position, VB_UNUSED void *state)
{
    for (long at = 0; at < count; at++)
        ((long *)stored)[at] = ~((long *)values)[at * stride];
    return MPI_SUCCESS;
}

static int negate_from_file(void *values, VB_UNUSED MPI_Datatype type, int count, void *stored,
                            VB_UNUSED MPI_Offset position, VB_UNUSED void *state)
{
    for (long at = 0; at < count; at++)
        ((long *)values)[at * stride] = ~((long *)stored)[at];
    return MPI_SUCCESS;
}

static int native_extent(MPI_Datatype type, MPI_Aint *extent, VB_UNUSED void *state)
{
    return MPI_Type_get_extent(type, &(MPI_Aint){0}, extent);
}

// Returns the longs moved, once all ranks' accesses are over.
static int access_file(MPI_File file, void *buffer, int count, MPI_Datatype type, bool writing)
{
    bool collective = rng_one_in(&rng, 2);
    MPI_Request request;
    MPI_Status status;
    if (rng_one_in(&rng, 2)) {
        CHECK_OK(writing ? (collective ? MPI_File_write_at_all
                                       : MPI_File_write_at)(file, 0, buffer, count, type, &status)
                         : (collective ? MPI_File_read_at_all
                                       : MPI_File_read_at)(file, 0, buffer, count, type, &status));
    } else {
        CHECK_OK(writing ? (collective ? MPI_File_iwrite_at_all
                                       : MPI_File_iwrite_at)(file, 0, buffer, count, type, &request)
                         : (collective ? MPI_File_iread_at_all : MPI_File_iread_at)(
                               file, 0, buffer, count, type, &request));
        CHECK_OK(MPI_Wait(&request, &status));
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    return count_in(&status, MPI_LONG);
}

// What one kind of memory writes, the other reads; the read asks for more than there is.
static void check_round(MPI_File file, const char *representation, bool writes_from_device)
{
    bool interleaved = !rng_one_in(&rng, 3);
    int count = (int)(interleaved ? rng_size(&rng, 2000) : rng_below(&rng, MOST));
    stride = (int)rng_between(&rng, 1, 2);
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_resized(MPI_LONG, 0, stride * (MPI_Aint)sizeof(long), &type));
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_OK(MPI_File_set_size(file, 0));
    if (interleaved)
        view_every(file, MPI_LONG, rank, size, representation);
    else
        CHECK_OK(MPI_File_set_view(file, rank * (MPI_Offset)sizeof(long[MOST]), MPI_LONG, MPI_LONG,
                                   representation, MPI_INFO_NULL));
    size_t bytes = (count + 1UL) * stride * sizeof(long);
    long *values = test_alloc(bytes);
    for (long at = 0; at < count; at++)
        values[at * stride] = at * size + rank - 7;
    char *written = device_alloc(values, bytes), *found = device_alloc(NULL, bytes);
    CHECK_EQ(
        access_file(file, writes_from_device ? written : device_view(written), count, type, true),
        count);
    CHECK_EQ(access_file(file, writes_from_device ? device_view(found) : found,
                         count + (interleaved || rank == size - 1), type, false),
             count);
    CHECK_BYTES(device_view(found), values, bytes);
    CHECK_OK(MPI_Type_free(&type));
    device_free_all();
    free(values);
}

int main(void)
{
    static const char *const representations[] = {"native", "external32", "native", "negated",
                                                  "unconverted"};
    CHECK_OK(MPI_Init(NULL, NULL));
    device_open();
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_OK(
        MPI_Register_datarep("negated", negate_from_file, negate_to_file, native_extent, NULL));
    CHECK_OK(MPI_Register_datarep("unconverted", NULL, NULL, native_extent, NULL));
    MPI_File file = scratch_file(MPI_COMM_WORLD, "kinds");
    set_hint(file, "cb_nodes", "2");
    set_hint(file, "cb_buffer_size", "4000");
    struct counter two_phase = counter_start("io_two_phase_calls");
    int64_t rounds = quick_or_full(120, 1200) / (test_is_emulated() ? 4 : 1);
    for (int round = 0; round < rounds; round++) {
        test_case("round %d", round);
        rng = rng_stream(round);
        check_round(file, representations[round % LENGTH(representations)], round % 2);
    }
    CHECK_GE(counter_finish(two_phase), rounds / 8);
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
