// What each foreign ABI's layout.h builds on.
#pragma once

#include "generated/foreign_renames.h" // Before mpi.h.

#include "api/call.h"
#include "dt/element.h"

#define VB_FOREIGN_PMPI_ENTRY(result, name, parameters)                                            \
    VB_EXPORT result vb_entry_##name parameters __asm__("P" #name);                                \
    result vb_entry_##name parameters

#define VB_FOREIGN_ENTRY(result, name, parameters)                                                 \
    VB_EXPORT result vb_weak_##name parameters __asm__(#name)                                      \
        __attribute__((weak, alias("P" #name)));                                                   \
    VB_FOREIGN_PMPI_ENTRY(result, name, parameters)

#define VB_FOREIGN_ALIAS(name, target)                                                             \
    VB_EXPORT __typeof__(vb_entry_##target) vb_entry_##name __asm__("P" #name)                     \
        __attribute__((alias("P" #target)));                                                       \
    VB_EXPORT __typeof__(vb_entry_##target) vb_weak_##name __asm__(#name)                          \
        __attribute__((weak, alias("P" #target)))

#define MPI_LB ((MPI_Datatype)0x205)
#define MPI_UB ((MPI_Datatype)0x206)
_Static_assert(VB_ELEMENT_HANDLES + VB_ELEMENT_LB == 0x205 && VB_ELEMENT_UB == VB_ELEMENT_LB + 1,
               "the markers are elements");
