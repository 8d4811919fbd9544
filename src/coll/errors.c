#include "coll/errors.h"
#include "boot/boot.h"
#include "coll/schedule.h"
#include <inttypes.h>

#define ADVICE "VERBATIM_COLL_CHECK=1 compares the ranks' calls."

_Atomic bool vb_coll_has_failed_upstream;

int vb_coll_failed_upstream(struct vb_comm *comm, int rank)
{
    vb_coll_has_failed_upstream = true;
    int error = vb_comm_error(comm);
    if (error)
        return error;
    return vb_fail(vb_boot.fault_tolerant ? MPIX_ERR_PROC_FAILED : MPI_ERR_OTHER,
                   "rank %d could not do its part in the collective: a rank has failed, or the "
                   "ranks' arguments differ. " ADVICE,
                   rank);
}

int vb_coll_size_differs(int rank, int64_t theirs, int64_t ours)
{
    if (theirs > ours)
        return vb_fail(MPI_ERR_TRUNCATE,
                       "rank %d sent more than the %" PRId64 " bytes that this rank expects in the "
                       "collective. Counts and datatypes must match; " ADVICE,
                       rank, ours);
    return vb_fail(MPI_ERR_NOT_SAME,
                   "rank %d sent %" PRId64 " bytes where this rank expects %" PRId64 " in the "
                   "collective. Counts and datatypes must match; " ADVICE,
                   rank, theirs, ours);
}

int vb_coll_sizes_differ(int rank, bool are_too_long)
{
    return vb_fail(are_too_long ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                   "senders and receivers disagree on the size of a block of rank %d, or of one "
                   "that it passes on in the collective. Counts and datatypes must match; " ADVICE,
                   rank);
}
