// One rank's access of a portion of a file, without the others' help.
#pragma once

#include "io/file.h"

// Runs without the library's lock, and returns 0 or an errno. It is atomic if the file is. `memory`
// moves past the bytes done. A write touches only the portion's own bytes: it never reads the holes
// to write them back.
int vb_io_transfer(struct vb_file *file, const struct vb_portion *portion, struct vb_cursor *memory,
                   bool writing);
