// Files that a team opens for itself, and two that all threads use.
#include "threads.h"

#define REGION 70000
#define BLOCKS 4
#define MODE (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)

static MPI_File regions, journal;
static _Atomic uint64_t journal_sum;

static MPI_File open_file(MPI_Comm comm, const char *name)
{
    MPI_File file;
    CHECK_OK(MPI_File_open(comm, name, MODE, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL));
    return MPI_File_fromint(MPI_File_toint(file));
}

void files_open(void)
{
    regions = open_file(MPI_COMM_WORLD, "regions");
    journal = open_file(MPI_COMM_WORLD, "journal");
}

void files_close(void)
{
    uint64_t sum = journal_sum, record;
    MPI_Offset bytes;
    MPI_File_sync(journal);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_File_sync(journal);
    MPI_File_get_size(journal, &bytes);
    for (MPI_Offset at = 0; at < bytes; at += 8, sum -= record)
        MPI_File_read_at(journal, at, &record, 1, MPI_UINT64_T, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, 0);
    MPI_File_close(&journal);
    MPI_File_close(&regions);
}

struct readback start_file_readback(MPI_Request *request)
{
    struct readback data = readback_open(REGION);
    MPI_Offset region = (MPI_Offset)(rank * THREADS + me.thread) * REGION;
    if (rng_one_in(&me.own_rng, 2)) {
        MPI_File_iwrite_at(regions, region, data.bytes, data.length, MPI_BYTE, request);
        complete(1, request);
    } else {
        MPI_File_write_at(regions, region, data.bytes, data.length, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    memset(data.bytes, 0, data.length);
    MPI_File_iread_at(regions, region, data.bytes, data.length, MPI_BYTE, request);
    return data;
}

void use_shared_file(void)
{
    MPI_Request request;
    struct readback data = start_file_readback(&request);
    uint64_t record = rng_next(&me.own_rng);
    MPI_File_write_shared(journal, &record, 1, MPI_UINT64_T, MPI_STATUS_IGNORE);
    journal_sum += record;
    complete(1, &request);
    readback_close(data);
}

static void view_own_blocks(MPI_File file, int block)
{
    MPI_Datatype type;
    MPI_Type_vector(BLOCKS, block, size * block, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_File_set_view(file, (MPI_Offset)rank * block, MPI_BYTE, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
}

// The ranks write interleaved blocks together, and read their own back.
void use_passing_file(void)
{
    char name[32];
    snprintf(name, sizeof name, "team-%d-%d", me.thread, me.messages);
    MPI_File file = open_file(collective_comm(), name);
    int block = 1 + draw_length(&me.team_rng, REGION) / BLOCKS, length = BLOCKS * block;
    uint64_t key = rng_next(&me.team_rng) + rank;
    char *bytes = test_alloc(length);
    MPI_Request request = MPI_REQUEST_NULL;
    pattern_fill(bytes, length, key);
    view_own_blocks(file, block);
    if (rng_one_in(&me.team_rng, 2))
        MPI_File_write_all(file, bytes, length, MPI_BYTE, MPI_STATUS_IGNORE);
    else
        MPI_File_iwrite_all(file, bytes, length, MPI_BYTE, &request);
    receive_blocking();
    complete(1, &request);
    memset(bytes, 0, length);
    if (rng_one_in(&me.team_rng, 2))
        MPI_File_read_at_all(file, 0, bytes, length, MPI_BYTE, MPI_STATUS_IGNORE);
    else
        MPI_File_iread_at_all(file, 0, bytes, length, MPI_BYTE, &request);
    complete(1, &request);
    CHECK_PATTERN(bytes, length, key);
    MPI_File_close(&file);
    free(bytes);
}
