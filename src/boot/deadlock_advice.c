#include "boot/deadlock_advice.h"
#include <string.h>

bool vb_waits_are_alike(struct vb_wait one, struct vb_wait other)
{
    return one.kind == other.kind && one.context == other.context &&
           strcmp(one.call, other.call) == 0;
}

static const char *advice_for_collective(struct vb_wait one, struct vb_wait other)
{
    if (other.kind != VB_WAITS_IN_COLLECTIVE)
        return "A collective may wait until all members have called it. Finish the other call's "
               "work first, or see whether only some ranks reach this one.";
    if (one.context != other.context && strcmp(one.call, other.call) != 0)
        return "Each may wait until all members have called it. Make the collective calls of all "
               "communicators, windows and files in one order on all ranks.";
    if (one.context != other.context)
        return "Those are not the same, even if one is a duplicate of the other. Pass the same one "
               "on all ranks, and use several in the same order everywhere.";
    return "All members must call the same collectives in the same order, with the same root. "
           "mpirun --check finds the first that differs.";
}

const char *vb_deadlock_advice(struct vb_wait one, struct vb_wait other)
{
    bool is_mismatch = one.kind == VB_WAITS_TO_FINALIZE && other.kind == VB_WAITS_MISMATCHED;
    switch (is_mismatch ? other.kind : one.kind) {
    case VB_WAITS_TO_FINALIZE:
        return "One has come to its end without the call that another waits for. Look for a branch "
               "or a loop count that differs between the ranks.";
    case VB_WAITS_FOR_LOCK:
        return other.kind == VB_WAITS_FOR_LOCK
                   ? "Each holds a lock that another wants. Take locks in one order on all ranks, "
                     "or give one up before taking the next."
                   : "One holds a lock that another wants. Give it up before waiting.";
    case VB_WAITS_IN_COLLECTIVE:
        return advice_for_collective(one, other);
    case VB_WAITS_FOR_EPOCH:
        return "MPI_Win_start waits for its targets' MPI_Win_post, and MPI_Win_wait for its "
               "origins' MPI_Win_complete. Post before starting, and complete before waiting.";
    case VB_WAITS_MISMATCHED:
        return "A message has come, but does not match its receive. Compare the sources, the tags "
               "and the communicators above.";
    case VB_WAITS_TO_SEND:
        return "A send may wait for its receive, and a large one does. Post the receives first, "
               "with MPI_Irecv.";
    case VB_WAITS_TO_RECEIVE:
        return "None of them has sent what another waits for. Check whom each receives from, and "
               "start the sends before waiting for the receives.";
    default:
        return "Make these calls in the same order on all ranks.";
    }
}
