// Which of Verbatim's libraries stands in for one that a process asks for.
#pragma once

#include "util/compiler.h"
#include <link.h>

struct abi {
    const char *name;    // For --abi.
    const char *folder;  // Below the folder of libraries.
    const char *library; // For C.
    const char *start;   // Of all names in the folder that are ours.
};

enum { MPICH, OPENMPI, STANDARD, ABI_COUNT };
VB_EXTERN const struct abi abis[ABI_COUNT];

// Finds the installation by our entry in LD_AUDIT.
bool redirect_start(void);
const char *library_folder(void);

// The ABI whose folder holds a library at this path, or NULL.
const struct abi *abi_at(const char *path);

// MPICH's C++ wrapper links its library of the removed C++ bindings to every program. Unless the
// requester or a later library uses them, this gives the C library's name in place of that one.
// Otherwise MPICH's own is loaded, which only calls the C library.
const char *without_unused_cxx(const char *name, const struct link_map *requester);

// For a name or a path that ld.so is about to look for: the path of our library, which lasts until
// the next call, or NULL. Then `lacking` is the soname if it is that of an MPI, else NULL.
// `is_candidate` is for the paths that ld.so makes up as it searches.
const char *redirect(const char *name, bool is_candidate, const char **lacking);
