// What programs count on in MPICH's or Open MPI's ABI, and the standard ABI does otherwise. Scripts
// compile it against their headers, and run it on two ranks.
#include "support/check.h"
#include <mpi.h>

enum { GUARD = 0x5a };

static int rank;

static int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static bool is_intact(const char *buffer, int room)
{
    return buffer[room] == GUARD && (int)strlen(buffer) < room;
}

static void check_texts_fit(void)
{
    char given[500], text[2000];
    int length, code, count;
    memset(given, 'x', sizeof given - 1);
    given[sizeof given - 1] = '\0';
    memset(text, GUARD, sizeof text);
    MPI_Comm_set_name(MPI_COMM_SELF, given);
    MPI_Comm_get_name(MPI_COMM_SELF, text, &length);
    CHECK(is_intact(text, MPI_MAX_OBJECT_NAME) && length == MPI_MAX_OBJECT_NAME - 1);
    MPI_Add_error_class(&code);
    MPI_Add_error_string(code, given);
    MPI_Error_string(code, text, &length);
    CHECK(is_intact(text, MPI_MAX_ERROR_STRING) && length == (int)strlen(text));

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, given + sizeof given - 1 - MPI_MAX_INFO_KEY, "too long to list");
    MPI_Info_set(info, "short", "listed");
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_get_nthkey(info, 0, text);
    CHECK(count == 1 && strcmp(text, "short") == 0);
    CHECK_EQ(class_of(MPI_Info_get_nthkey(info, 1, text)), MPI_ERR_ARG);
}

// 19 is the standard ABI's MPI_DISTRIBUTE_DFLT_DARG.
static void check_block_size(void)
{
    int size = 57, cyclic = MPI_DISTRIBUTE_CYCLIC, block = 19, processes = 2, bytes, integers[8];
    MPI_Datatype type, inner;
    MPI_Type_create_darray(2, rank, 1, &size, &cyclic, &block, &processes, MPI_ORDER_C, MPI_CHAR,
                           &type);
    MPI_Type_size(type, &bytes);
    CHECK_EQ(bytes, rank ? 19 : 38);
    MPI_Type_get_contents(type, 8, 0, 1, integers, &(MPI_Aint){0}, &inner);
    CHECK_EQ(integers[5], 19);
}

static void check_ignored_handles(void)
{
    MPI_Datatype unset;
    int all[2];
    memset(&unset, GUARD, sizeof(MPI_Datatype));
    CHECK_EQ(MPI_Gather(&rank, 1, MPI_INT, all, 1, rank ? unset : MPI_INT, 0, MPI_COMM_WORLD),
             MPI_SUCCESS);
    all[rank] = rank + 5;
    MPI_Allgather(MPI_IN_PLACE, 1, unset, all, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK(all[0] == 5 && all[1] == 6);
}

static void check_error_field(void)
{
    MPI_Request request;
    MPI_Status status = {.MPI_ERROR = GUARD};
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Waitall(1, &request, &status); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    CHECK_EQ(status.MPI_ERROR, MPI_SUCCESS);
}

static void check_error(int code, int error_class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    CHECK_EQ(class_of(code), error_class);
    CHECK_CONTAINS(text, words);
}

#ifdef OPEN_MPI
int MPIX_Barrier_init(MPI_Comm comm, MPI_Info info, MPI_Request *request);
int OMPI_Affinity_str(void);

static void check_extensions(void)
{
    int code = MPI_Send(&rank, 1, MPI_INT, 7, 0, MPI_COMM_WORLD), size;
    CHECK_EQ(code, MPI_ERR_RANK);
    check_error(code, MPI_ERR_RANK, "MPI_Send: dest is 7");
    check_error(OMPI_Affinity_str(), MPI_ERR_UNSUPPORTED_OPERATION, "OMPI_Affinity_str is an");
    for (code = 0; code <= MPI_ERR_LASTCODE; code++)
        CHECK_EQ(MPI_Error_class(code, &size), MPI_SUCCESS);
    MPI_Get_version(&code, &size);
    CHECK(code == MPI_VERSION && size == MPI_SUBVERSION);

    MPI_Request request;
    MPIX_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    CHECK(!MPI_Start(&request) && !MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Request_free(&request);

    MPI_Comm comm;
    for (int type = OMPI_COMM_TYPE_HWTHREAD; type <= OMPI_COMM_TYPE_CLUSTER; type++) {
        CHECK_EQ(MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &comm), MPI_SUCCESS);
        CHECK(type < OMPI_COMM_TYPE_BOARD || (!MPI_Comm_size(comm, &size) && size == 2));
    }
}
#else
__attribute__((weak)) int MPIX_Isend_enqueue(void); // Debian 12's MPICH is older.

static void check_extensions(void)
{
    check_error(MPIX_Isend_enqueue(), MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Isend_enqueue is an");
}
#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_texts_fit();
    check_block_size();
    check_ignored_handles();
    check_error_field();
    check_extensions();
    return MPI_Finalize();
}
