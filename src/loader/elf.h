// What the file of a library or a program says about itself.
#pragma once

#include "util/compiler.h"
#include <linux/limits.h>

struct elf_facts {
    char soname[NAME_MAX + 1]; // Or "".
    uint64_t tls_size, tls_alignment;
    bool needs_static_tls, has_malloc_and_tls;
    bool has_rpath; // That outranks LD_LIBRARY_PATH.
};

// False if it is missing, or not a dynamic ELF file of our class.
bool elf_read(const char *path, struct elf_facts *facts);

// Whether the name of a symbol that it defines or uses starts so.
bool elf_has_symbol(const char *path, const char *start);
