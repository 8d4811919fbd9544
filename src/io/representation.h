// Data representations: how elements are stored in a file. All of these may call the user's
// functions, and release the lock meanwhile.
#pragma once

#include "dt/op.h"

// Calls a representation's functions with the argument types of the interface that gave them.
struct vb_representation_adapter {
    int64_t max_count;
    int (*convert)(vb_any_function *function, void *buffer, struct vb_type *type, int64_t count,
                   void *stored, void *extra_state);
    int (*extent)(vb_any_function *function, struct vb_type *type, MPI_Aint *extent,
                  void *extra_state);
};

struct vb_representation {
    char name[MPI_MAX_DATAREP_STRING];
    enum { VB_NATIVE, VB_EXTERNAL32, VB_USERS } kind;
    const struct vb_representation_adapter *adapter;
    vb_any_function *read, *write, *extent; // The first two are NULL for no conversion.
    void *extra_state;
    int64_t sizes[VB_ELEMENT_IDS]; // Of the basic elements, as the user has told so far.
};

int vb_representation_register(const char *name, const struct vb_representation_adapter *adapter,
                               vb_any_function *read, vb_any_function *write,
                               vb_any_function *extent, void *extra_state);

// NULL, with vb_failure(), if there is none.
struct vb_representation *vb_representation_find(const char *name);

// The type as it lies in a file: a new reference.
int vb_represent(struct vb_representation *representation, struct vb_type *type,
                 struct vb_type **stored);

// A user's data and its size in a file.
struct vb_io_data {
    void *buffer;
    int64_t count;
    struct vb_type *type;
    int64_t stored_size; // Of one copy of the type.
};

int vb_io_data_measure(struct vb_representation *representation, struct vb_io_data *data);

// Bytes of the data in memory that the whole elements in its first `stored_bytes` make.
int64_t vb_io_data_loaded_size(const struct vb_representation *representation,
                               const struct vb_io_data *data, int64_t stored_bytes);

// The data's first `bytes`, to `stored` or from it.
int vb_io_data_convert(struct vb_representation *representation, const struct vb_io_data *data,
                       char *stored, int64_t bytes, bool storing);
