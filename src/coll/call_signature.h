// What one rank tells another of a collective call, so that they can compare.
#pragma once

#include "coll/team.h"
#include "dt/signature.h"

enum vb_coll_form { VB_BLOCKING, VB_NONBLOCKING, VB_PERSISTENT };

struct vb_call_signature {
    int32_t function; // As in core/call.h. Or 0.
    int32_t kind, form, algorithm, root;
    int32_t op, commutative, element;
    int64_t bytes_sent, bytes_expected; // Between the two.
    struct vb_signature sends,
        expects; // The same with types. With no `function`, they stay behind.
};

static inline bool vb_coll_has_root(enum vb_coll_kind kind)
{
    return (kind >= VB_BCAST && kind <= VB_SCATTERV) || kind == VB_REDUCE;
}

// With no data yet.
struct vb_call_signature vb_call_signature_of(const struct vb_comm_layout *layout,
                                              const struct vb_coll_call *call,
                                              enum vb_coll_form form, int function);

// `rank` is in the remote group, if there is one.
void vb_call_signature_set_data(struct vb_call_signature *signature,
                                const struct vb_comm_layout *layout,
                                const struct vb_coll_call *call, int rank);

// Whether all blocks of all ranks must be alike. The second then gives the data for any rank.
bool vb_coll_is_regular(const struct vb_comm_layout *layout, const struct vb_coll_call *call);
void vb_call_signature_set_regular_data(struct vb_call_signature *signature,
                                        const struct vb_comm_layout *layout,
                                        const struct vb_coll_call *call);
