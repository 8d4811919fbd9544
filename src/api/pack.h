// MPI_Pack and its relatives. Packed data is the type map's bytes in order, with no header.
#pragma once

#include "dt/type.h"

int vb_pack(const void *data, int64_t count, struct vb_type *type, const void *packed, int64_t size,
            int64_t *position, bool packing);
int vb_pack_external(const char *datarep, const void *data, int64_t count, struct vb_type *type,
                     const void *packed, int64_t size, int64_t *position, bool packing);
