// Texts that pass between a caller and an object.
#pragma once

#include "util/diagnostic.h"
#include "util/memory.h"
#include <mpi.h>
#include <stdio.h>
#include <string.h>

// Copies what fits in `*room` bytes, if there are any, and sets that to what all of it needs.
static inline int vb_give_text(const char *text, char *buffer, int *room)
{
    if (*room < 0 || (*room > 0 && !buffer))
        return vb_fail(MPI_ERR_ARG, "the buffer's length is %d%s.", *room,
                       buffer ? "" : ", and it is NULL");
    *room = snprintf(buffer, (size_t)*room, "%s", text) + 1;
    return MPI_SUCCESS;
}

// Names an object: cut to the limit, and without blanks at the end.
static inline int vb_rename(char **name, const char *text)
{
    int length = (int)strnlen(text, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    free(*name);
    *name = vb_format("%.*s", length, text);
    return MPI_SUCCESS;
}
