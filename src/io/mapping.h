// Writing close runs through a shared mapping of a file on a host's own disk. That stores only
// their own bytes, in the pages that every other write uses, so it needs no lock against any. None
// of this needs the library's lock.
#pragma once

#include "io/file.h"

// Whether to map a range of `span` bytes with that many runs.
bool vb_mapping_pays(const struct vb_file *file, int64_t span, int64_t runs);

struct vb_mapped_write {
    int64_t first, end; // Where the first run starts and the last ends.
    char last_byte;

    // Copies the runs to `memory`, which stands for offset `first`. It may be broken off anywhere.
    void (*store)(const void *source, char *memory, int64_t first);
    const void *source;
};

// If false, any of the runs may be missing. Plain writes then do the work, or tell the cause.
bool vb_mapping_write(const struct vb_file *file, const struct vb_mapped_write *write);
