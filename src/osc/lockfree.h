// Threads' accesses and flushes that take no lock: those of a target that is mapped and has been
// used before. These take the caller's unchecked arguments, and return false, having done nothing,
// for any other call. They write nothing of the window's, so threads share no cache line.
#pragma once

#include "osc/short.h"
#include "osc/tally.h"

// NULL unless it is in the window's table, and one of those epochs is open to it. A program opens
// an epoch before its threads access in it, and closes it after, so epochs need not be atomic.
static VB_ALWAYS_INLINE struct vb_target *vb_lockfree_find(const struct vb_win *win, int rank,
                                                           unsigned epochs)
{
    const struct vb_mapped_targets *table = win->mapped_targets;
    struct vb_target *target =
        vb_likely(table && !win->has_failed) ? vb_mapped_find(table, rank, &(uint32_t){0}) : NULL;
    return vb_likely(target && ((win->epoch | target->epoch) & epochs)) ? target : NULL;
}

// For an array of one predefined type, as in the short way. `access` has its target already.
static VB_ALWAYS_INLINE bool vb_lockfree_locate(struct vb_short_access *access,
                                                MPI_Aint displacement, int count, MPI_Datatype type)
{
    access->element = (uintptr_t)type - VB_ELEMENT_HANDLES;
    return access->element < VB_ELEMENT_IDS && vb_short_locate(access, displacement, count);
}

// The part of a put or get that is inline in its entry point: 8 bytes, once the thread and the
// epoch have had an access.
static VB_ALWAYS_INLINE bool vb_copy_word_lockfree(void *local, int rank, MPI_Aint displacement,
                                                   int count, MPI_Datatype type, MPI_Win win,
                                                   bool writes)
{
    struct vb_short_access access = {.win = vb_object_of(win, VB_KIND_WIN)};
    struct vb_tally *tally;
    if (!vb_is_buffer(local) || !access.win || !access.win->accessed ||
        !(access.target = vb_lockfree_find(access.win, rank, ~0U)) ||
        !vb_lockfree_locate(&access, displacement, count, type) || access.bytes != 8 ||
        !(tally = vb_tally_peek()))
        return false;
    char *memory = access.target->mapped + access.offset;
    vb_tally_add(&tally->mapped_bytes, 8);
    memmove(writes ? memory : local, writes ? local : memory, 8);
    return true;
}

static VB_ALWAYS_INLINE bool vb_put_word_lockfree(const void *origin, int origin_count,
                                                  MPI_Datatype origin_type, int rank,
                                                  MPI_Aint displacement, int count,
                                                  MPI_Datatype type, MPI_Win win)
{
    return origin_count == count && origin_type == type &&
           vb_copy_word_lockfree((void *)origin, rank, displacement, count, type, win, true);
}

static VB_ALWAYS_INLINE bool vb_get_word_lockfree(void *result, int result_count,
                                                  MPI_Datatype result_type, int rank,
                                                  MPI_Aint displacement, int count,
                                                  MPI_Datatype type, MPI_Win win)
{
    return result_count == count && result_type == type &&
           vb_copy_word_lockfree(result, rank, displacement, count, type, win, false);
}

bool vb_put_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type, int rank,
                     MPI_Aint displacement, int64_t count, MPI_Datatype type, MPI_Win win);
bool vb_get_lockfree(void *result, int64_t result_count, MPI_Datatype result_type, int rank,
                     MPI_Aint displacement, int64_t count, MPI_Datatype type, MPI_Win win);
bool vb_accumulate_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type,
                            int rank, MPI_Aint displacement, int64_t count, MPI_Datatype type,
                            MPI_Op op, MPI_Win win);
bool vb_get_accumulate_lockfree(const void *origin, int64_t origin_count, MPI_Datatype origin_type,
                                void *result, int64_t result_count, MPI_Datatype result_type,
                                int rank, MPI_Aint displacement, int64_t count, MPI_Datatype type,
                                MPI_Op op, MPI_Win win);
bool vb_fetch_and_op_lockfree(const void *origin, void *result, MPI_Datatype type, int rank,
                              MPI_Aint displacement, MPI_Op op, MPI_Win win);
bool vb_compare_and_swap_lockfree(const void *origin, const void *compare, void *result,
                                  MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win);

bool vb_flush_lockfree(int rank, MPI_Win win);
bool vb_flush_local_lockfree(int rank, MPI_Win win);
bool vb_flush_all_lockfree(MPI_Win win);
bool vb_sync_lockfree(MPI_Win win);

static inline bool vb_give_finished(MPI_Request *request)
{
    *request = (MPI_Request)&vb_request_finished;
    return true;
}

static inline bool vb_rput_lockfree(const void *origin, int64_t origin_count,
                                    MPI_Datatype origin_type, int rank, MPI_Aint displacement,
                                    int64_t count, MPI_Datatype type, MPI_Win win,
                                    MPI_Request *request)
{
    return request &&
           vb_put_lockfree(origin, origin_count, origin_type, rank, displacement, count, type,
                           win) &&
           vb_give_finished(request);
}

static inline bool vb_rget_lockfree(void *result, int64_t result_count, MPI_Datatype result_type,
                                    int rank, MPI_Aint displacement, int64_t count,
                                    MPI_Datatype type, MPI_Win win, MPI_Request *request)
{
    return request &&
           vb_get_lockfree(result, result_count, result_type, rank, displacement, count, type,
                           win) &&
           vb_give_finished(request);
}

static inline bool vb_raccumulate_lockfree(const void *origin, int64_t origin_count,
                                           MPI_Datatype origin_type, int rank,
                                           MPI_Aint displacement, int64_t count, MPI_Datatype type,
                                           MPI_Op op, MPI_Win win, MPI_Request *request)
{
    return request &&
           vb_accumulate_lockfree(origin, origin_count, origin_type, rank, displacement, count,
                                  type, op, win) &&
           vb_give_finished(request);
}

static inline bool vb_rget_accumulate_lockfree(const void *origin, int64_t origin_count,
                                               MPI_Datatype origin_type, void *result,
                                               int64_t result_count, MPI_Datatype result_type,
                                               int rank, MPI_Aint displacement, int64_t count,
                                               MPI_Datatype type, MPI_Op op, MPI_Win win,
                                               MPI_Request *request)
{
    return request &&
           vb_get_accumulate_lockfree(origin, origin_count, origin_type, result, result_count,
                                      result_type, rank, displacement, count, type, op, win) &&
           vb_give_finished(request);
}
