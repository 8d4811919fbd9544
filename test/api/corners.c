// The small calls that belong to no other test: status fields and conversions, handles as integers,
// the calls that MPI has deprecated, and error handlers called by hand.
//
// run: ranks=2 on=shm
#include "support/mpi_check.h"

static void statuses(void)
{
    test_case("statuses");
    MPI_Status status = {0}, back = {0};
    CHECK_OK(MPI_Status_set_source(&status, 3));
    CHECK_OK(MPI_Status_set_tag(&status, 4));
    CHECK_OK(MPI_Status_set_error(&status, MPI_ERR_TAG));
    CHECK_OK(MPI_Status_set_elements(&status, MPI_INT, 5));

    MPI_Fint integers[MPI_F_STATUS_SIZE];
    MPI_F08_status typed;
    CHECK_OK(MPI_Status_c2f08(&status, &typed));
    CHECK_OK(MPI_Status_f082f(&typed, integers));
    CHECK(integers[MPI_F_SOURCE] == 3 && integers[MPI_F_TAG] == 4);
    CHECK_OK(MPI_Status_f2c(integers, &back));
    CHECK_OK(MPI_Status_c2f(&back, integers));
    CHECK_OK(MPI_Status_f2f08(integers, &typed));
    CHECK_OK(MPI_Status_f082c(&typed, &back));

    int source, tag, error, count;
    CHECK_OK(MPI_Status_get_source(&back, &source));
    CHECK_OK(MPI_Status_get_tag(&back, &tag));
    CHECK_OK(MPI_Status_get_error(&back, &error));
    CHECK_OK(MPI_Get_count(&back, MPI_INT, &count));
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_TAG && count == 5);
}

#define CHECK_AS_INTEGER(Kind, handle)                                                             \
    CHECK(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle) &&                          \
          MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)) == (handle))

// Libraries ask before MPI_Init too.
static void gpus(void)
{
    test_case("GPUs");
    int is_supported = true;
    CHECK_OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported));
    CHECK(!is_supported);
    CHECK(!MPIX_Query_cuda_support() && !MPIX_Query_hip_support());
    CHECK(!MPIX_Query_rocm_support() && !MPIX_Query_ze_support());
}

static void handles(void)
{
    test_case("handles");
    MPI_Group group;
    MPI_Info info;
    MPI_Request request;
    MPI_Message message;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    CHECK_OK(MPI_Abi_get_fortran_info(&info));
    MPI_Isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, MPI_STATUS_IGNORE);
    CHECK_AS_INTEGER(Group, group);
    CHECK_AS_INTEGER(Info, info);
    CHECK_AS_INTEGER(Request, request);
    CHECK_AS_INTEGER(Message, message);
    CHECK_AS_INTEGER(Op, MPI_SUM);
    CHECK_AS_INTEGER(Errhandler, MPI_ERRORS_RETURN);

    char value[16];
    int length = sizeof value, found;
    CHECK_OK(MPI_Info_get_string(info, "mpi_integer_size", &length, value, &found));
    CHECK(found);
    CHECK_TEXT(value, "4");
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Info_free(&info);
    MPI_Group_free(&group);
}

static void deprecated(void)
{
    test_case("deprecated calls");
    int key, found;
    void *value;
    CHECK_OK(MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &key, NULL));
    CHECK_OK(MPI_Attr_put(MPI_COMM_WORLD, key, &key));
    CHECK_OK(MPI_Attr_delete(MPI_COMM_WORLD, key));
    CHECK_OK(MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found));
    CHECK(!found);
    CHECK_OK(MPI_Keyval_free(&key));
    CHECK_EQ(key, MPI_KEYVAL_INVALID);

    MPI_Datatype wide;
    MPI_Count size, lower, extent;
    MPI_Type_create_resized(MPI_INT, -8, 32, &wide);
    CHECK_OK(MPI_Type_size_x(wide, &size));
    CHECK_EQ(size, sizeof(int));
    CHECK_OK(MPI_Type_get_extent_x(wide, &lower, &extent));
    CHECK(lower == -8 && extent == 32);
    CHECK_OK(MPI_Type_get_true_extent_x(wide, &lower, &extent));
    CHECK(lower == 0 && extent == sizeof(int));
    MPI_Type_free(&wide);
}

static void graph_of_one(void)
{
    test_case("Graph_map");
    int mapped;
    CHECK_OK(MPI_Graph_map(MPI_COMM_WORLD, 1, (int[]){1}, (int[]){0}, &mapped));
    CHECK_EQ(mapped, rank_in(MPI_COMM_WORLD) == 0 ? 0 : MPI_UNDEFINED);
}

static int heard;

// NOLINTBEGIN(readability-non-const-parameter): the standard gives the types.
#define LISTENER(Kind)                                                                             \
    static void hear_##Kind(MPI_##Kind *object, int *code, ...)                                    \
    {                                                                                              \
        (void)object;                                                                              \
        heard = *code;                                                                             \
    }
LISTENER(Win)
LISTENER(File)
LISTENER(Session)
// NOLINTEND(readability-non-const-parameter)

#define CHECK_HANDLER(Kind, object)                                                                \
    do {                                                                                           \
        MPI_Errhandler given, found;                                                               \
        heard = MPI_SUCCESS;                                                                       \
        CHECK_OK(MPI_##Kind##_create_errhandler(hear_##Kind, &given));                             \
        CHECK_OK(MPI_##Kind##_set_errhandler(object, given));                                      \
        CHECK_OK(MPI_##Kind##_get_errhandler(object, &found));                                     \
        CHECK(found == given);                                                                     \
        MPI_Errhandler_free(&given);                                                               \
        MPI_Errhandler_free(&found);                                                               \
        CHECK_OK(MPI_##Kind##_call_errhandler(object, MPI_ERR_OTHER));                             \
        CHECK_EQ(heard, MPI_ERR_OTHER);                                                            \
        CHECK_AS_INTEGER(Kind, object);                                                            \
    } while (0)

static void handlers(void)
{
    test_case("handlers");
    MPI_Win window;
    MPI_File file;
    MPI_Session session;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                           &file));
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_HANDLER(Win, window);
    CHECK_HANDLER(File, file);
    CHECK_HANDLER(Session, session);
    MPI_Session_finalize(&session);
    MPI_File_close(&file);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    gpus();
    MPI_Init(&argc, &argv);
    statuses();
    handles();
    deprecated();
    graph_of_one();
    handlers();
    return MPI_Finalize();
}
