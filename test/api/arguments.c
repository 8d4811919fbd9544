// Each kind of bad argument gives its standard class, and a text that names the call, the parameter
// and the value. Hot entry points have checks of their own, so they are tried beside a plain one.
//
// run: ranks=2 on=shm
#include "support/mpi_check.h"

#define REFUSED(call, class, words) refused(__LINE__, #call, call, class, words)

static int data[4], other[4];
static MPI_Request request;
static MPI_Datatype uncommitted, freed_type;
static MPI_Comm freed_comm;

static void refused(int line, const char *call, int code, int error_class, const char *words)
{
    test_class(__FILE__, line, call, code, error_class);
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_EQ(length, (int)strlen(text));
    CHECK_CONTAINS(text, words);
    CHECKF(strncmp(text, call, strcspn(call, "(")) == 0, "'%s' does not start with its call", text);
}

#define ENVELOPE_CASES(function, rank_name, ...)                                                   \
    do {                                                                                           \
        MPI_Comm world = MPI_COMM_WORLD;                                                           \
        REFUSED(function(data, -7, MPI_INT, 0, 0, world, ##__VA_ARGS__), MPI_ERR_COUNT,            \
                "count is -7");                                                                    \
        REFUSED(function(data, 1, MPI_INT, 2, 0, world, ##__VA_ARGS__), MPI_ERR_RANK,              \
                rank_name " is 2, but MPI_COMM_WORLD has ranks 0 to 1");                           \
        REFUSED(function(data, 1, MPI_INT, -9, 0, world, ##__VA_ARGS__), MPI_ERR_RANK, "is -9");   \
        REFUSED(function(data, 1, MPI_INT, 0, -5, world, ##__VA_ARGS__), MPI_ERR_TAG,              \
                "tag is -5");                                                                      \
        REFUSED(function(NULL, 3, MPI_INT, 0, 0, world, ##__VA_ARGS__), MPI_ERR_BUFFER,            \
                "buf is NULL, with a count of 3");                                                 \
        REFUSED(function(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world, ##__VA_ARGS__), MPI_ERR_BUFFER,    \
                "MPI_IN_PLACE");                                                                   \
        REFUSED(function(data, 1, MPI_DATATYPE_NULL, 0, 0, world, ##__VA_ARGS__), MPI_ERR_TYPE,    \
                "is MPI_DATATYPE_NULL");                                                           \
        REFUSED(function(data, 1, uncommitted, 0, 0, world, ##__VA_ARGS__), MPI_ERR_TYPE,          \
                "MPI_Type_commit");                                                                \
        REFUSED(function(data, 1, freed_type, 0, 0, world, ##__VA_ARGS__), MPI_ERR_TYPE, "freed"); \
        REFUSED(function(data, 1, (MPI_Datatype)MPI_SUM, 0, 0, world, ##__VA_ARGS__),              \
                MPI_ERR_TYPE, "is 0x21");                                                          \
        REFUSED(function(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL, ##__VA_ARGS__), MPI_ERR_COMM,      \
                "comm is MPI_COMM_NULL");                                                          \
        REFUSED(function(data, 1, MPI_INT, 0, 0, freed_comm, ##__VA_ARGS__), MPI_ERR_COMM,         \
                "freed");                                                                          \
        REFUSED(function(data, 1, MPI_INT, 0, 0, (MPI_Comm)uncommitted, ##__VA_ARGS__),            \
                MPI_ERR_COMM, "no communicator");                                                  \
    } while (0)

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): no request is ever made.
static void point_to_point(void)
{
    ENVELOPE_CASES(MPI_Send, "dest");
    ENVELOPE_CASES(MPI_Ssend_c, "dest");
    ENVELOPE_CASES(MPI_Isend, "dest", &request);
    ENVELOPE_CASES(MPI_Recv, "source", MPI_STATUS_IGNORE);
    ENVELOPE_CASES(MPI_Irecv, "source", &request);
    MPI_Comm world = MPI_COMM_WORLD;
    REFUSED(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK, "dest");
    REFUSED(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG, "tag");
    REFUSED(MPI_Isend(data, 1, MPI_INT, 0, 0, world, NULL), MPI_ERR_ARG, "request is NULL");
    REFUSED(MPI_Send_c(data, INT64_MAX, MPI_INT, 0, 0, world), MPI_ERR_COUNT,
            "9223372036854775807");
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, world));

    MPI_Request requests[] = {MPI_REQUEST_NULL, (MPI_Request)uncommitted};
    REFUSED(MPI_Wait(NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG, "request is NULL");
    REFUSED(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "no request");
    REFUSED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "array_of_requests[1]");
    REFUSED(MPI_Waitall(-1, requests, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "count is -1");
    REFUSED(MPI_Start(requests), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
    CHECK_OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void collectives(void)
{
    MPI_Comm world = MPI_COMM_WORLD;
    int rank = rank_in(world), counts[] = {1, -4}, places[] = {0, 1};
    REFUSED(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    REFUSED(MPI_Bcast(data, 1, MPI_INT, 2, world), MPI_ERR_ROOT, "root is 2");
    REFUSED(MPI_Bcast(data, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT, "root");
    REFUSED(MPI_Allreduce(data, other, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP, "MPI_OP_NULL");
    REFUSED(MPI_Allreduce(data, other, 1, MPI_FLOAT, MPI_BXOR, world), MPI_ERR_OP, "MPI_BXOR");
    REFUSED(MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER,
            "recvbuf");
    REFUSED(MPI_Reduce(MPI_IN_PLACE, other, 1, MPI_INT, MPI_SUM, 1 - rank, world), MPI_ERR_BUFFER,
            "sendbuf");
    REFUSED(MPI_Allgatherv(data, 1, MPI_INT, other, counts, places, MPI_INT, world), MPI_ERR_COUNT,
            "recvcounts has -4 at index 1");
    REFUSED(MPI_Allgatherv(data, 1, MPI_INT, other, NULL, places, MPI_INT, world), MPI_ERR_ARG,
            "recvcounts is NULL");
    int ones[] = {1, 1};
    MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL};
    REFUSED(MPI_Allgatherv(data, 1, MPI_INT, other, places, places, MPI_DATATYPE_NULL, world),
            MPI_ERR_TYPE, "recvtype is MPI_DATATYPE_NULL");
    REFUSED(MPI_Alltoallw(data, ones, places, types, other, ones, places, types, world),
            MPI_ERR_TYPE, "sendtypes[1] is MPI_DATATYPE_NULL");
    REFUSED(MPI_Neighbor_alltoall(data, 1, MPI_INT, other, 1, MPI_INT, world), MPI_ERR_TOPOLOGY,
            "no topology");

    // What the standard calls insignificant may be anything.
    other[0] = 10;
    data[0] = 11;
    if (rank == 0)
        CHECK_OK(MPI_Gather(MPI_IN_PLACE, -1, freed_type, other, 1, MPI_INT, 0, world));
    else
        CHECK_OK(MPI_Gather(data, 1, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 0, world));
    CHECK(rank != 0 || (other[0] == 10 && other[1] == 11));
}

static void windows(void)
{
    MPI_Win win;
    int *base;
    REFUSED(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_SIZE,
            "-1");
    CHECK_OK(MPI_Win_allocate(64, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    REFUSED(MPI_Win_lock(5, 0, 0, win), MPI_ERR_LOCKTYPE, "lock_type is 5");
    CHECK_OK(MPI_Win_lock_all(0, win));
    REFUSED(MPI_Put(data, 1, MPI_INT, 2, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank is 2");
    REFUSED(MPI_Put(data, 1, MPI_INT, 0, -3, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp is -3");
    REFUSED(MPI_Put(data, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_WIN_NULL), MPI_ERR_WIN, "MPI_WIN_NULL");
    REFUSED(MPI_Fetch_and_op(NULL, other, MPI_INT, 0, 0, MPI_SUM, win), MPI_ERR_BUFFER, "origin");
    CHECK_OK(MPI_Fetch_and_op(NULL, other, MPI_INT, 0, 0, MPI_NO_OP, win));
    REFUSED(MPI_Win_flush(-8, win), MPI_ERR_RANK, "rank is -8");
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_OK(MPI_Win_free(&win));
}

static void others(void)
{
    MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL}, type;
    MPI_Aint offsets[] = {0, 8};
    int ones[] = {1, 1}, size;
    REFUSED(MPI_Comm_rank(MPI_COMM_WORLD, NULL), MPI_ERR_ARG, "rank is NULL");
    REFUSED(MPI_Group_size(MPI_GROUP_NULL, &size), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    REFUSED(MPI_Info_set(MPI_INFO_NULL, "a", "b"), MPI_ERR_INFO, "MPI_INFO_NULL");
    REFUSED(MPI_Comm_set_name(MPI_COMM_WORLD, NULL), MPI_ERR_ARG, "comm_name is NULL");
    REFUSED(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE, "MPI_FILE_NULL");
    REFUSED(MPI_Type_create_struct(2, ones, offsets, types, &type), MPI_ERR_TYPE,
            "array_of_types[1] is MPI_DATATYPE_NULL");

    MPI_Count large;
    CHECK_OK(MPI_Type_contiguous(1 << 30, MPI_INT, &type));
    CHECK_OK(MPI_Type_size(type, &size));
    CHECK_OK(MPI_Type_size_c(type, &large));
    CHECK_EQ(size, MPI_UNDEFINED);
    CHECK_EQ(large, (MPI_Count)1 << 32);
    CHECK_OK(MPI_Type_free(&type));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    MPI_Datatype type;
    MPI_Comm comm;
    CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &uncommitted));
    CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &type));
    CHECK_OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
    freed_type = type;
    freed_comm = comm;
    CHECK_OK(MPI_Type_free(&type));
    CHECK_OK(MPI_Comm_free(&comm));

    point_to_point();
    collectives();
    windows();
    others();
    CHECK_OK(MPI_Type_free(&uncommitted));
    CHECK_OK(MPI_Finalize());
    return 0;
}
