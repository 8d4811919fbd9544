// Fortran's arguments, to and from C's. This folder is compiled once for each ABI, and uses only
// that ABI's public interface.
#pragma once

#include "api/arena.h"
#include <mpi.h>
#include <stdbool.h>

#define VB_FORTRAN_EXPORT __attribute__((visibility("default")))

#define VB_FORTRAN_NAME(name, target)                                                              \
    VB_FORTRAN_EXPORT extern __typeof__(target) name __attribute__((weak, alias(#target)))

#define VB_FORTRAN_ENTRY(result, name, parameters)                                                 \
    VB_FORTRAN_EXPORT result p##name parameters;                                                   \
    VB_FORTRAN_NAME(name, p##name);                                                                \
    result p##name parameters

#define VB_FORTRAN_ALIAS(name, target)                                                             \
    VB_FORTRAN_EXPORT extern __typeof__(p##target) p##name __attribute__((alias("p" #target)));    \
    VB_FORTRAN_NAME(name, p##target)

#ifdef VERBATIM_FOREIGN_ABI
#define VB_FOREIGN_NAME(name, target) VB_FORTRAN_NAME(name, p##target)
#else
#define VB_FOREIGN_NAME(name, target) extern int vb_unused
#endif

// The C function that does a procedure's work. Tools for Open MPI count on its being the PMPI_ one.
#ifdef VERBATIM_OPENMPI_ABI
#define VB_IN_C(name) P##name
#else
#define VB_IN_C(name) name
#endif

#ifdef VERBATIM_MPICH_ABI
#define VB_IS_MPICH true
#define VB_F2C(kind, value) ((__typeof__(PMPI_##kind##_f2c(0)))(intptr_t)(value))
#define VB_C2F(kind, handle) ((MPI_Fint)(intptr_t)(handle))
#else
#define VB_IS_MPICH false
#define VB_F2C(kind, value) PMPI_##kind##_f2c(value)
#define VB_C2F(kind, handle) PMPI_##kind##_c2f(handle)
#endif

// The variables that stand for MPI_BOTTOM and its like. MPICH's mpi_f08 has a second set.
extern __attribute__((visibility("hidden"))) const struct vb_sentinels {
    void *bottom, *in_place, *automatic, *status, *statuses, *errcodes, *unweighted, *weights_empty,
        *argv, *argvs;
} vb_sentinels[2];

#define VB_IS(sentinel, address)                                                                   \
    ((const void *)(address) == vb_sentinels[0].sentinel ||                                        \
     (const void *)(address) == vb_sentinels[1].sentinel)

static inline void *vb_buffer_in(void *buffer)
{
    if (VB_IS(bottom, buffer))
        return MPI_BOTTOM;
    if (VB_IS(in_place, buffer))
        return MPI_IN_PLACE;
    return VB_IS(automatic, buffer) ? MPI_BUFFER_AUTOMATIC : buffer;
}

// A status is laid out alike in C and Fortran.
static inline MPI_Status *vb_status_in(MPI_Fint *status)
{
    return VB_IS(status, status) || VB_IS(statuses, status) ? MPI_STATUS_IGNORE
                                                            : (MPI_Status *)status;
}

static inline int *vb_weights_in(int *weights)
{
    if (VB_IS(unweighted, weights))
        return MPI_UNWEIGHTED;
    return VB_IS(weights_empty, weights) ? MPI_WEIGHTS_EMPTY : weights;
}

static inline int *vb_errcodes_in(int *codes)
{
    return VB_IS(errcodes, codes) ? MPI_ERRCODES_IGNORE : codes;
}

static inline void vb_count_from_one(int *indices, int count)
{
    for (int at = 0; at < count; at++)
        if (indices[at] != MPI_UNDEFINED)
            indices[at]++;
}

// mpi_f08 lets the caller leave it out.
static inline void vb_report(MPI_Fint *ierror, int code)
{
    if (ierror)
        *ierror = code;
}

// A Fortran string has `size` characters, and is padded with blanks.
char *vb_string_in(struct vb_arena *arena, const char *text, size_t size, bool keep_leading_blanks);
char *vb_string_buffer(struct vb_arena *arena, int length);
void vb_string_out(char *text, size_t size, const char *string);

// With a negative count, the list ends at a blank string.
char **vb_strings_in(struct vb_arena *arena, const char *texts, size_t size, int count);
char ***vb_argvs_in(struct vb_arena *arena, const char *texts, size_t size, int count);

MPI_Datatype *vb_from_fortran_Types(struct vb_arena *arena, const MPI_Fint *values, int64_t length);
MPI_Info *vb_from_fortran_Infos(struct vb_arena *arena, const MPI_Fint *values, int64_t length);
MPI_Request *vb_from_fortran_Requests(struct vb_arena *arena, const MPI_Fint *values,
                                      int64_t length);
void vb_requests_end(MPI_Fint *values, int64_t length, const MPI_Request *requests);

// The second leaves alone the elements that the call did.
MPI_Datatype *vb_blank_Types(struct vb_arena *arena, int64_t length);
void vb_to_fortran_Types(MPI_Fint *values, int64_t length, const MPI_Datatype *types);
