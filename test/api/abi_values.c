// Passes a value of every kind that differs between ABIs in both directions, on two ranks. Scripts
// compile it against other headers too.
//
// run: ranks=2 on=shm
#include "support/check.h"
#include <mpi.h>

static int rank, peer;

static int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static void messages(void)
{
    int out[3] = {rank, 5, 6}, in[3] = {0}, count, index, flag;
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    MPI_Irecv(in, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Issend(out, 2, MPI_INT, peer, 9, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    CHECK(requests[1] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL && in[0] == peer);
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE && statuses[0].MPI_TAG == MPI_ANY_TAG);
    CHECK(statuses[1].MPI_SOURCE == peer && statuses[1].MPI_TAG == 9);
    MPI_Get_count(&statuses[1], MPI_SHORT, &count);
    CHECK_EQ(count, 4);
    MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
    CHECK_EQ(index, MPI_UNDEFINED);

    statuses[0].MPI_ERROR = 1234;
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, statuses);
    CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[0].MPI_ERROR == 1234);
    MPI_Count large;
    MPI_Status_set_elements_x(statuses, MPI_BYTE, (MPI_Count)5 << 33);
    MPI_Status_set_cancelled(statuses, 1);
    MPI_Get_elements_x(statuses, MPI_BYTE, &large);
    MPI_Test_cancelled(statuses, &flag);
    CHECK(large == (MPI_Count)5 << 33 && flag);

    static char space[3 * (sizeof out + MPI_BSEND_OVERHEAD)];
    MPI_Message message;
    MPI_Buffer_attach(space, sizeof space);
    for (int round = 0; round < 3; round++)
        MPI_Bsend(out, 3, MPI_INT, peer, 0, MPI_COMM_WORLD);
    for (int round = 0; round < 3; round++) {
        MPI_Mprobe(peer, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, 3, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK(message == MPI_MESSAGE_NULL && in[2] == 6);
    }
    void *detached;
    MPI_Buffer_detach(&detached, &count);
    CHECK(detached == space);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the standard gives the type.
static void multiply(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_DOUBLE);
    for (int at = 0; at < *count; at++)
        ((double *)inout)[at] *= ((double *)in)[at];
}

static void collectives(void)
{
    double factor = rank + 2;
    MPI_Op op;
    MPI_Op_create(multiply, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &factor, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    CHECK(factor == 6 && op == MPI_OP_NULL);

    struct {
        double value;
        int rank;
    } pair = {rank, rank};
    MPI_Allreduce(MPI_IN_PLACE, &pair, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK_EQ(pair.rank, 1);

    int out[2] = {rank, rank + 10}, in[2], ones[] = {1, 1}, offsets[] = {0, sizeof(int)};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Alltoallw(out, ones, offsets, types, in, ones, offsets, types, MPI_COMM_WORLD);
    CHECK(in[0] == 10 * rank && in[1] == 10 * rank + 1);
}

static void datatypes(void)
{
    int size = 8, distribution = MPI_DISTRIBUTE_CYCLIC, argument = MPI_DISTRIBUTE_DFLT_DARG;
    int processes = 2, integers[8], counts[3], combiner;
    MPI_Datatype type, inner[2] = {MPI_CHAR, MPI_CHAR};
    MPI_Aint address;
    MPI_Type_create_darray(2, rank, 1, &size, &distribution, &argument, &processes,
                           MPI_ORDER_FORTRAN, MPI_FLOAT, &type);
    MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK_EQ(combiner, MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, 8, 0, 2, integers, &address, inner);
    CHECK(integers[4] == distribution && integers[5] == argument);
    CHECK(integers[7] == MPI_ORDER_FORTRAN && inner[0] == MPI_FLOAT && inner[1] == MPI_CHAR);
    MPI_Type_free(&type);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    MPI_Type_size(type, &size);
    CHECK_EQ(size, 16);
}

static int deletions, errors_heard;

static int count_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    int size;
    MPI_Comm_size(comm, &size);
    CHECK(size == 2 && key != MPI_KEYVAL_INVALID && value == &peer && state == &rank);
    deletions++;
    return MPI_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the standard gives the type.
static void hear(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm == MPI_COMM_WORLD && class_of(*code) == MPI_ERR_ROOT);
    errors_heard++;
}

static void communicators(void)
{
    MPI_Comm line, copy;
    int two = 2, periodic = 0, below, above, result, key, flag, *value;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &two, &periodic, 0, &line);
    MPI_Cart_shift(line, 0, 1, &below, &above);
    CHECK_EQ(rank ? above : below, MPI_PROC_NULL);
    MPI_Topo_test(line, &result);
    CHECK_EQ(result, MPI_CART);
    MPI_Comm_compare(line, MPI_COMM_WORLD, &result);
    CHECK_EQ(result, MPI_CONGRUENT);

    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, &rank);
    MPI_Comm_set_attr(line, key, &peer);
    MPI_Comm_dup(line, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&line);
    MPI_Comm_free_keyval(&key);
    CHECK(deletions == 2 && key == MPI_KEYVAL_INVALID && line == MPI_COMM_NULL);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &flag);
    CHECK(flag && *value == MPI_ANY_SOURCE);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &copy);
    MPI_Comm_free(&copy);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &peer, MPI_UNWEIGHTED, 1, &peer,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &copy);
    MPI_Dist_graph_neighbors_count(copy, &below, &above, &flag);
    CHECK(!flag);
    MPI_Comm_free(&copy);

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    CHECK_EQ(class_of(MPI_Bcast(&two, 1, MPI_INT, 9, MPI_COMM_WORLD)), MPI_ERR_ROOT);
    CHECK_EQ(errors_heard, 1);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    MPI_Add_error_class(&result);
    CHECK(result > MPI_ERR_LASTCODE && class_of(result) == result);
}

static int query(void *state, MPI_Status *status)
{
    status->MPI_SOURCE = MPI_PROC_NULL;
    status->MPI_TAG = *(int *)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *state)
{
    *(int *)state = 0;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    FAIL("cancelled %p, %d", state, complete);
}

static void generalized_request(void)
{
    MPI_Request request;
    MPI_Status status;
    int tag = 77, count;
    MPI_Grequest_start(query, release, cancel, &tag, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == 77 && count == 3 && tag == 0);
}

static void windows_and_files(void)
{
    MPI_Win win;
    int *base, *flavor, flag;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
    CHECK(flag && *flavor == MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Accumulate(&rank, 1, MPI_INT, peer, 0, 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED | MPI_MODE_NOSTORE, win);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_EQ(*base, peer);
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);

    MPI_File file;
    MPI_Offset position;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, got;
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, "abi_values.data", mode, MPI_INFO_NULL, &file),
             MPI_SUCCESS);
#ifndef MPI_ABI_VERSION
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
#endif
    MPI_File_get_amode(file, &got);
    MPI_File_set_size(file, 100);
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_get_position(file, &position);
    CHECK(got == mode && position == 99);
    CHECK_EQ(class_of(MPI_File_read(file, &got, 1, MPI_INT, MPI_STATUS_IGNORE)), MPI_ERR_ACCESS);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

static void tools(void)
{
    MPI_T_pvar_session session;
    MPI_Datatype type;
    int provided, index, scope, binding;
    CHECK_EQ(MPI_T_cvar_get_num(&index), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQ(MPI_T_cvar_get_info(0, NULL, NULL, NULL, &type, NULL, NULL, NULL, &binding, &scope),
             MPI_SUCCESS);
    CHECK(binding == MPI_T_BIND_NO_OBJECT && MPI_Type_size(type, &index) == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int provided, length;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    CHECK(provided >= MPI_THREAD_FUNNELED && provided <= MPI_THREAD_MULTIPLE);
    MPI_Get_library_version(version, &length);
    CHECK_CONTAINS(version, "Verbatim");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    messages();
    collectives();
    datatypes();
    communicators();
    generalized_request();
    windows_and_files();
    tools();
    MPI_Finalize();
    return 0;
}
