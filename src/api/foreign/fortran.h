// For defining what programs take from the modules of a foreign ABI's Fortran library, under the
// names that gfortran gives it.
#pragma once

#include "api/fortran/convert.h"
#include <string.h>

#define VB_NAMED(name) __asm__(name) VB_FORTRAN_EXPORT

#define VB_MODULE_PROCEDURE(module, name, target)                                                  \
    extern __typeof__(target) vb_##module##_##name VB_NAMED("__" #module "_MOD_" #name)            \
        __attribute__((alias(#target)))

// gfortran's description of a derived type, which a program needs to pass a value as class(*).
struct vb_fortran_vtab {
    int hash;
    size_t size;
    const void *parent, *initial;
    void (*copy)(const void *from, void *to);
    void *finalize, *deallocate;
};

#define VB_OF_TYPE(part, module, type) VB_NAMED("__" #module "_MOD___" #part "_" #module "_" #type)
#define VB_DERIVED_TYPE(module, type, bytes, hash)                                                 \
    char vb_initial_##module##type[bytes] VB_OF_TYPE(def_init, module, type);                      \
    void vb_copy_##module##type(const void *from, void *to) VB_OF_TYPE(copy, module, type);        \
    void vb_copy_##module##type(const void *from, void *to)                                        \
    {                                                                                              \
        memcpy(to, from, bytes);                                                                   \
    }                                                                                              \
    struct vb_fortran_vtab vb_vtab_##module##type VB_OF_TYPE(vtab, module, type) = {               \
        hash, bytes, NULL, vb_initial_##module##type, vb_copy_##module##type, NULL, NULL}

// The operators == and /= of handles.
static int same(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a == *b;
}

static int differ(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a != *b;
}

// MPI_Sizeof.
#define VB_SIZE_OF(bytes)                                                                          \
    static void size_##bytes(__attribute__((unused)) void *x, MPI_Fint *size, MPI_Fint *ierror)    \
    {                                                                                              \
        *size = (bytes);                                                                           \
        vb_report(ierror, MPI_SUCCESS);                                                            \
    }
VB_SIZE_OF(1)
VB_SIZE_OF(2)
VB_SIZE_OF(4)
VB_SIZE_OF(8)
VB_SIZE_OF(16)
VB_SIZE_OF(32)
