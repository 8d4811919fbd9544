// What the tests of files share.
#pragma once

#include "support/mpi_check.h"

static inline MPI_File open_on(MPI_Comm comm, const char *name, int amode)
{
    MPI_File file;
    CHECK_OK(MPI_File_open(comm, name, amode, MPI_INFO_NULL, &file));
    return file;
}

// A file on all ranks, which goes when it is closed.
static inline MPI_File scratch_file(MPI_Comm comm, const char *name)
{
    return open_on(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
}

// Shows one `etype` in every `period`, starting with number `first`.
static inline void view_every(MPI_File file, MPI_Datatype etype, int first, int period,
                              const char *representation)
{
    MPI_Datatype tile;
    CHECK_OK(MPI_Type_create_subarray(1, &period, (int[]){1}, &first, MPI_ORDER_C, etype, &tile));
    CHECK_OK(MPI_Type_commit(&tile));
    CHECK_OK(MPI_File_set_view(file, 0, etype, tile, representation, MPI_INFO_NULL));
    CHECK_OK(MPI_Type_free(&tile));
}

static inline int count_in(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    CHECK_OK(MPI_Get_count(status, type, &count));
    return count;
}

static inline MPI_Offset size_of_file(MPI_File file)
{
    MPI_Offset bytes;
    CHECK_OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

static inline void set_hint(MPI_File file, const char *key, const char *value)
{
    MPI_Info info;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, key, value));
    CHECK_OK(MPI_File_set_info(file, info));
    CHECK_OK(MPI_Info_free(&info));
}

// NULL if it should be absent.
static inline void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int found;
    CHECK_OK(MPI_File_get_info(file, &info));
    CHECK_OK(MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found));
    CHECK_TEXT(found ? value : "none", expected ?: "none");
    CHECK_OK(MPI_Info_free(&info));
}

static inline void check_error_says(int code, const char *part)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_CONTAINS(text, part);
}
