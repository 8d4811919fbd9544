#include "osc/window.h"
#include "comm/repair.h"
#include "p2p/p2p.h"
#include "p2p/progress.h"
#include "util/memcheck.h"
#include "util/memory.h"
#include "util/pool.h"

static struct vb_pool pool;
struct vb_map vb_windows;

static uint64_t unpinned_regions;
VB_COUNTER(unpinned_regions, "osc_unpinned_regions", VB_EVENTS,
           "Windows and attachments that could not be registered, and so work by requests.");

static int peer_id(const struct vb_object *window, int rank)
{
    const struct vb_win *win = (const struct vb_win *)window;
    return rank >= 0 && rank < win->size ? vb_comm_peer_id(win->comm, rank) : -1;
}

struct vb_win *vb_win_new(struct vb_comm *parent, uint64_t context, int flavor)
{
    struct vb_win *win = vb_pool_get(&pool, sizeof(struct vb_win));
    *win = (struct vb_win){.rank = parent->rank,
                           .size = parent->size,
                           .flavor = flavor,
                           .errhandler = vb_errhandler_retain(&vb_errors_are_fatal)};
    vb_object_init(&win->object, VB_KIND_WIN);
    win->comm = vb_comm_new(parent->group, NULL, &vb_errors_return);
    vb_comm_open(win->comm, context);
    win->endpoint = win->comm->endpoint;
    vb_map_put(&vb_windows, vb_key(context), win);
    vb_progress_thread.served_windows++;
    vb_window_peer_id = peer_id;
    return win;
}

struct vb_region *vb_win_pin(void *base, int64_t size)
{
    if (size == 0 || !vb_transports.rdma || vb_memory_kind_of(base) || vb_under_memcheck)
        return NULL;
    struct vb_region *region =
        vb_region_register(base, size,
                           VB_ACCESS_LOCAL_WRITE | VB_ACCESS_REMOTE_READ | VB_ACCESS_REMOTE_WRITE |
                               VB_ACCESS_REMOTE_ATOMIC);
    if (!region) {
        unpinned_regions++;
        vb_warn_once("a window's memory cannot be registered, so access to it is slower: %s",
                     vb_failure());
    }
    return region;
}

struct vb_peer *vb_win_failed_member(const struct vb_win *win)
{
    const struct vb_group *failed =
        vb_unlikely(vb_peers.failures) ? vb_comm_failed(win->comm) : NULL;
    return failed && failed->size ? vb_peer_get(vb_group_peer_id(failed, 0)) : NULL;
}

int vb_win_failure(const struct vb_win *win)
{
    const struct vb_peer *failed = vb_win_failed_member(win);
    if (failed)
        return vb_peer_error(failed);
    if (!win->comm->revoked)
        return MPI_SUCCESS;
    return vb_fail(MPIX_ERR_PROC_FAILED, "the window's contents are undefined, since %s",
                   vb_revocation_cause(win->comm));
}

void vb_win_revoke(struct vb_win *win, int error)
{
    if (win->comm->revoked)
        return;
    vb_comm_revoke_for(win->comm, error);
    vb_lock_all();
    vb_run_exclusive_calls();
}

int vb_win_propagate(struct vb_win *win, int error)
{
    if (vb_likely(error != MPIX_ERR_PROC_FAILED && error != MPIX_ERR_REVOKED))
        return error;
    vb_win_revoke(win, error); // Users have no way to revoke a window themselves.
    return error == MPIX_ERR_REVOKED ? vb_win_failure(win) : error;
}

static struct vb_attribute_value predefined(const struct vb_win *win, int key)
{
    if (key == MPI_WIN_BASE)
        return (struct vb_attribute_value){VB_ATTRIBUTE_POINTER, .pointer = win->base};
    if (key == MPI_WIN_SIZE)
        return (struct vb_attribute_value){VB_ATTRIBUTE_ADDRESS, .address = win->bytes};
    int unit = (int)vb_min(win->disp_unit, INT32_MAX);
    int value = key == MPI_WIN_DISP_UNIT ? unit
                : key == MPI_WIN_MODEL   ? MPI_WIN_UNIFIED
                                         : win->flavor;
    return (struct vb_attribute_value){VB_ATTRIBUTE_INTEGER, .integer = value};
}

int vb_win_attribute(struct vb_win *win, int key, struct vb_attribute_value **value)
{
    if (key < MPI_WIN_BASE || key > MPI_WIN_MODEL)
        return vb_attribute_get(&win->object, key, value);
    *value = &win->predefined[key - MPI_WIN_BASE];
    **value = predefined(win, key);
    return MPI_SUCCESS;
}

static void discard(struct vb_exclusive_call *call)
{
    struct vb_win *win = VB_CONTAINER(call, struct vb_win, destruction);
    vb_comm_release(win->comm);
    vb_errhandler_release(win->errhandler);
    vb_info_release(win->hints);
    free(win->descriptors);
    vb_object_retire(&win->object);
    vb_pool_put(&pool, win);
}

void vb_win_release(struct vb_win *win)
{
    if (vb_object_release(&win->object))
        vb_run_exclusively(&win->destruction, discard);
}
