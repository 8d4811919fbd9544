// Type signatures: the sequence of basic elements in some data, as a digest of fixed size that
// processes can compare. All of this needs all locks.
#pragma once

#include "dt/type.h"

#define VB_SIGNATURE_RUNS 4

// Zeroed, it is that of no data.
struct vb_signature {
    int64_t bytes;
    uint64_t by_name, by_format; // Hashes. The second takes MPI_INT and MPI_INT32_T as one.
    // For messages: it repeats `copies` times something that starts with these runs.
    int64_t copies;
    uint32_t run_lengths[VB_SIGNATURE_RUNS];
    uint8_t run_elements[VB_SIGNATURE_RUNS];
    uint8_t run_count; // One more than are kept, if there are more.
    bool is_packed;    // It has MPI_PACKED, and so matches any of its size.
    uint16_t unused;
};

struct vb_signature vb_signature_of(int64_t count, struct vb_type *type);

// Of as many whole elements as lie in the first `bytes` of data.
struct vb_signature vb_signature_of_first(int64_t bytes, struct vb_type *type);

enum vb_likeness {
    VB_SAME_TYPES,
    VB_SAME_FORMATS, // Against the standard, but no value changes. So is MPI_BYTE against any type.
    VB_OTHER_TYPES,
};

enum vb_likeness vb_signatures_compare(const struct vb_signature *one,
                                       const struct vb_signature *other);

// The same for data that goes into a buffer, which may be longer.
enum vb_likeness vb_signature_fits(const struct vb_signature *sent, int64_t count,
                                   struct vb_type *type);

// "4 MPI_INT", "10 x (1 MPI_INT, 3 MPI_DOUBLE)": use as `vb_signature_text(&s).text`.
struct vb_signature_text {
    char text[256];
} vb_signature_text(struct vb_signature signature);

// Never the same for two types of one process, even if one has been freed.
uint64_t vb_type_serial(struct vb_type *type);
