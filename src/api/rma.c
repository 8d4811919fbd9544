// The general way of accesses. A call that gives no request is its R form with `request` NULL.
#include "dt/construct.h"
#include "generated/windows.h"
#include "osc/access.h"

int vb_api_rput(const void *origin, int64_t origin_count, struct vb_type *origin_type, int rank,
                MPI_Aint displacement, int64_t count, struct vb_type *type, struct vb_win *win,
                struct vb_request **request)
{
    struct vb_rma_call call = {.op = VB_OP_PUT,
                               .origin = {origin, origin_count, origin_type},
                               .target = {rank, displacement, count, type}};
    return vb_rma_start(win, &call, request);
}

int vb_api_rget(void *result, int64_t result_count, struct vb_type *result_type, int rank,
                MPI_Aint displacement, int64_t count, struct vb_type *type, struct vb_win *win,
                struct vb_request **request)
{
    struct vb_rma_call call = {.op = VB_OP_GET,
                               .result = {result, result_count, result_type},
                               .target = {rank, displacement, count, type}};
    return vb_rma_start(win, &call, request);
}

int vb_api_rget_accumulate(const void *origin, int64_t origin_count, struct vb_type *origin_type,
                           void *result, int64_t result_count, struct vb_type *result_type,
                           int rank, MPI_Aint displacement, int64_t count, struct vb_type *type,
                           struct vb_op *op, struct vb_win *win, struct vb_request **request)
{
    struct vb_rma_call call = {
        .op = op->id,
        .origin = {origin, origin_count, op->id == VB_OP_NO_OP ? NULL : origin_type},
        .result = {result, result_count, result_type},
        .target = {rank, displacement, count, type}};
    return vb_rma_start(win, &call, request);
}

int vb_api_raccumulate(const void *origin, int64_t origin_count, struct vb_type *origin_type,
                       int rank, MPI_Aint displacement, int64_t count, struct vb_type *type,
                       struct vb_op *op, struct vb_win *win, struct vb_request **request)
{
    if (op->id == VB_OP_NO_OP)
        return vb_fail(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch: "
                                   "MPI_Get_accumulate and MPI_Fetch_and_op.");
    return vb_api_rget_accumulate(origin, origin_count, origin_type, NULL, 0, NULL, rank,
                                  displacement, count, type, op, win, request);
}

int vb_api_fetch_and_op(const void *origin, void *result, struct vb_type *type, int rank,
                        MPI_Aint displacement, struct vb_op *op, struct vb_win *win)
{
    if (!vb_type_is_predefined(type))
        return vb_fail(MPI_ERR_TYPE, "the datatype must be a predefined one. Use "
                                     "MPI_Get_accumulate for others.");
    return vb_api_rget_accumulate(origin, 1, type, result, 1, type, rank, displacement, 1, type, op,
                                  win, NULL);
}

int vb_api_compare_and_swap(const void *origin, const void *compare, void *result,
                            struct vb_type *type, int rank, MPI_Aint displacement,
                            struct vb_win *win)
{
    if (!vb_type_is_predefined(type) || !vb_rma_can_compare(type))
        return vb_fail(MPI_ERR_TYPE, "compare-and-swap takes a predefined integer, logical or byte "
                                     "type. Swap other values as an integer of the same size.");
    struct vb_rma_call call = {.op = VB_OP_COMPARE_SWAP,
                               .origin = {origin, 1, type},
                               .result = {result, 1, type},
                               .compare = compare,
                               .target = {rank, displacement, 1, type}};
    return vb_rma_start(win, &call, NULL);
}
