// external32 and users' data representations: the bytes in the file, views scaled to the file's
// sizes, and reads that end early.
//
// run: ranks=2 on=shm,ib
#include "files.h"
#include <pthread.h>

#define COUNT 50

static int rank, size;
static pthread_t application;

static void read_raw(MPI_File file, void *bytes, int length)
{
    MPI_Status status;
    CHECK_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_read_all(file, bytes, length + 1, MPI_BYTE, &status));
    CHECK_EQ(count_in(&status, MPI_BYTE), length);
}

// The ranks' longs take turns in the file, which so holds -7, -6, -5 and so on.
static void write_and_read_back(MPI_File file, const char *representation, MPI_Aint stored_size)
{
    long values[COUNT], found[COUNT + 2] = {0};
    MPI_Aint extent;
    MPI_Request request;
    MPI_Status status;
    for (int at = 0; at < COUNT; at++)
        values[at] = at * size + rank - 7;
    view_every(file, MPI_LONG, rank, size, representation);
    CHECK_OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    CHECK_EQ(extent, stored_size);
    CHECK_OK(MPI_File_write_all(file, values, COUNT, MPI_LONG, &status));
    CHECK_EQ(count_in(&status, MPI_LONG), COUNT);
    CHECK_OK(MPI_File_iread_at_all(file, 0, found, COUNT + 2, MPI_LONG, &request));
    usleep(20000); // Lets the progress thread get as far as it may.
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK_EQ(count_in(&status, MPI_LONG), COUNT);
    CHECK_BYTES(found, values, sizeof values);
    CHECK_EQ(found[COUNT], 0);
}

static void check_external32(void)
{
    MPI_File file = scratch_file(MPI_COMM_WORLD, "external32");
    int32_t raw[2 * COUNT + 1];
    write_and_read_back(file, "external32", 4);
    read_raw(file, raw, 4 * size * COUNT);
    for (int at = 0; at < size * COUNT; at++)
        CHECK_EQ((int32_t)__builtin_bswap32(raw[at]), at - 7);
    CHECK_OK(MPI_File_close(&file));
}

// The file ends within the second record's last member.
static void check_partial_struct(void)
{
    struct record {
        short tag;
        long number;
    } records[2] = {{1, -2}, {3, 4}}, found[2] = {0};
    MPI_Datatype type;
    MPI_Status status;
    int elements;
    MPI_File file = scratch_file(MPI_COMM_WORLD, "struct");
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1},
                                    (MPI_Aint[]){0, offsetof(struct record, number)},
                                    (MPI_Datatype[]){MPI_SHORT, MPI_LONG}, &type));
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_all(file, records, rank == 0 ? 2 : 0, type, &status));
    CHECK_OK(MPI_File_set_size(file, 11));
    CHECK_OK(MPI_File_read_at(file, 0, found, 2, type, &status));
    CHECK_OK(MPI_Get_elements(&status, type, &elements));
    CHECK_EQ(elements, 3);
    CHECK(found[0].tag == 1 && found[0].number == -2 && found[1].tag == 3 && found[1].number == 0);
    CHECK_OK(MPI_Type_free(&type));
    CHECK_OK(MPI_File_close(&file));
}

// A representation that keeps a long as decimal text. The state is the code to return.
#define DIGITS 5

static int text_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)state;
    *extent = DIGITS;
    return type == MPI_LONG ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_text(void *values, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                      void *state)
{
    CHECK(type == MPI_LONG && pthread_equal(pthread_self(), application));
    for (long at = 0; at < count; at++) {
        char text[32];
        snprintf(text, sizeof text, "%*ld ", DIGITS - 1, ((long *)values)[position + at]);
        memcpy((char *)stored + at * DIGITS, text, DIGITS);
    }
    return *(int *)state;
}

static int read_text(void *values, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                     void *state)
{
    int bytes;
    CHECK_OK(MPI_Type_size(type, &bytes));
    CHECK(pthread_equal(pthread_self(), application));
    for (long at = 0; at < count; at++)
        ((long *)values)[position + at] = strtol((char *)stored + at * DIGITS, NULL, 10);
    return *(int *)state;
}

static int native_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)state;
    return MPI_Type_get_extent(type, &(MPI_Aint){0}, extent);
}

static void check_users_representation(void)
{
    static int code;
    char raw[2 * COUNT * DIGITS + 1];
    long value = 0;
    CHECK_OK(MPI_Register_datarep("text", read_text, write_text, text_extent, &code));
    CHECK_CLASS(MPI_Register_datarep("text", read_text, write_text, text_extent, NULL),
                MPI_ERR_DUP_DATAREP);
    CHECK_CLASS(MPI_Register_datarep("native", NULL, NULL, text_extent, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = scratch_file(MPI_COMM_WORLD, "text");
    write_and_read_back(file, "text", DIGITS);
    code = MPI_ERR_OTHER;
    CHECK_CLASS(MPI_File_write_at(file, 0, &value, 1, MPI_LONG, MPI_STATUS_IGNORE),
                MPI_ERR_CONVERSION);
    CHECK_CLASS(MPI_File_read_at(file, 0, &value, 1, MPI_LONG, MPI_STATUS_IGNORE),
                MPI_ERR_CONVERSION);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "text", MPI_INFO_NULL),
                MPI_ERR_CONVERSION);
    read_raw(file, raw, DIGITS * size * COUNT);
    CHECK_BYTES(raw, "  -7   -6   -5 ", 3L * DIGITS);

    CHECK_OK(MPI_Register_datarep_c("plain", MPI_CONVERSION_FN_NULL_C, MPI_CONVERSION_FN_NULL_C,
                                    native_extent, NULL));
    write_and_read_back(file, "plain", sizeof(long));
    write_and_read_back(file, "internal", sizeof(long));
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    application = pthread_self();
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_EQ(size, 2);
    check_external32();
    check_partial_struct();
    check_users_representation();
    return MPI_Finalize();
}
