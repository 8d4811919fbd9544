// Comparing the ranks' calls of a collective.
#pragma once

#include "coll/call_signature.h"

// An earlier one explains a later one.
enum vb_mismatch {
    VB_NO_MISMATCH,
    VB_OTHER_CALL,
    VB_OTHER_ALGORITHM,
    VB_OTHER_ROOT,
    VB_OTHER_OPERATION,
    VB_OTHER_ELEMENT,
    VB_OTHER_SIZE,
    VB_OTHER_SIGNATURE,
    VB_OTHER_TYPE_NAMES, // See VB_SAME_FORMATS.
};

// The first that any rank has found. Members are counted through the low group of an
// intercommunicator, and then the high one.
struct vb_disagreement {
    int32_t mismatch, finder, other;
    int32_t is_pairwise; // The finder's data goes to the other. Else they only have to be alike.
    struct vb_call_signature finders, others;
};

// One side of it, such as "gives root 3". The caller frees it.
char *vb_coll_describe(enum vb_mismatch mismatch, const struct vb_call_signature *signature,
                       bool is_sender);

// Whether all of the communicator's ranks have VERBATIM_COLL_CHECK.
bool vb_coll_is_checked(const struct vb_comm *comm);

// For that: adds steps that end the schedule with an error on all ranks if their calls disagree.
void vb_plan_check(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                   const struct vb_coll_call *call, enum vb_coll_form form);

// For the correctness checker: steps that also compare types, and give all ranks the same result.
// Only irregular calls cost a message for each pair. They need all locks to plan.
void vb_plan_comparison(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                        const struct vb_coll_call *call, int function,
                        struct vb_disagreement *result);
