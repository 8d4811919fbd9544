// Sessions of performance variables. The library's counters are never reset: each handle keeps
// its own value, and catches up with its counter whenever it is used.
#include "generated/tools.h"
#include "mpit/interface.h"
#include "mpit/pvar.h"
#include "mpit/stats.h"
#include "p2p/unexpected.h"
#include "util/list.h"
#include "util/map.h"
#include "util/memory.h"

struct session {
    struct vb_list link, handles;
};

struct pvar_handle {
    struct vb_list link;
    struct vb_list watching; // Of a peak: among those of its gauge.
    struct session *session;
    const struct vb_pvar *pvar;
    struct vb_comm *retained; // Or NULL.
    struct vb_gauge *gauge;   // Or NULL.
    bool running;
    uint64_t value;
    uint64_t seen; // The counter, when `value` was last brought up to date.
};

static struct vb_list sessions = VB_LIST_INIT(sessions);
static struct vb_map watchers; // By gauge, the list of the handles to its peak.

static bool is_peak(const struct pvar_handle *handle)
{
    return handle->pvar->var_class == MPI_T_PVAR_CLASS_HIGHWATERMARK;
}

static struct vb_key key_of(const struct vb_gauge *gauge)
{
    return vb_key((uintptr_t)gauge);
}

static void start_watching(struct pvar_handle *handle)
{
    struct vb_list *list = vb_map_get(&watchers, key_of(handle->gauge));
    if (!list) {
        vb_list_init(list = VB_NEW(struct vb_list));
        vb_map_put(&watchers, key_of(handle->gauge), list);
    }
    vb_list_append(list, &handle->watching);
}

static void stop_watching(struct pvar_handle *handle)
{
    vb_list_remove(&handle->watching);
    if (vb_list_is_empty(vb_map_get(&watchers, key_of(handle->gauge))))
        free(vb_map_remove(&watchers, key_of(handle->gauge)));
}

// A gauge has one peak for all its watchers, so whoever takes it shares it out.
static void collect_peak(struct vb_gauge *gauge)
{
    struct vb_list *list = vb_map_get(&watchers, key_of(gauge));
    VB_LIST_EACH (link, list) {
        struct pvar_handle *watcher = VB_CONTAINER(link, struct pvar_handle, watching);
        if (watcher->running && vb_gauge_peak(gauge) > watcher->value)
            watcher->value = vb_gauge_peak(gauge);
    }
    vb_stats_keep_peak(gauge);
    vb_gauge_reset_peak(gauge);
}

static void catch_up(struct pvar_handle *handle)
{
    if (is_peak(handle)) {
        collect_peak(handle->gauge);
        return;
    }
    uint64_t now =
        handle->gauge ? vb_gauge_level(handle->gauge) : vb_counter_read(handle->pvar->counter);
    if (vb_pvar_is_level(handle->pvar))
        handle->value = now;
    else if (handle->running && now > handle->seen) // A port's counters can be cleared.
        handle->value += now - handle->seen;
    handle->seen = now;
}

static uint64_t starting_value(const struct pvar_handle *handle)
{
    return is_peak(handle) ? vb_gauge_level(handle->gauge) : 0;
}

int vb_api_t_pvar_session_create(MPI_T_pvar_session *made)
{
    VB_MPIT_REQUIRE(made, MPI_T_ERR_INVALID);
    struct session *session = VB_NEW(struct session);
    vb_list_init(&session->handles);
    vb_list_append(&sessions, &session->link);
    vb_mpit_handle_add(VB_MPIT_SESSION, session);
    *made = (MPI_T_pvar_session)session;
    return MPI_SUCCESS;
}

static void free_handle(struct pvar_handle *handle)
{
    vb_mpit_handle_remove(VB_MPIT_PVAR, handle);
    vb_list_remove(&handle->link);
    if (is_peak(handle))
        stop_watching(handle);
    if (handle->retained)
        vb_comm_release(handle->retained);
    free(handle);
}

static void each_handle(struct session *session, void visit(struct pvar_handle *))
{
    VB_LIST_EACH (link, &session->handles)
        visit(VB_CONTAINER(link, struct pvar_handle, link));
}

static void free_session(struct session *session)
{
    each_handle(session, free_handle);
    vb_mpit_handle_remove(VB_MPIT_SESSION, session);
    vb_list_remove(&session->link);
    free(session);
}

int vb_api_t_pvar_session_free(MPI_T_pvar_session *freed)
{
    VB_MPIT_REQUIRE(freed, MPI_T_ERR_INVALID);
    struct session *session = vb_mpit_object_of(VB_MPIT_SESSION, *freed);
    VB_MPIT_REQUIRE(session, MPI_T_ERR_INVALID_SESSION);
    free_session(session);
    *freed = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

void vb_mpit_close_pvars(void)
{
    VB_LIST_EACH (link, &sessions)
        free_session(VB_CONTAINER(link, struct session, link));
}

int vb_api_t_pvar_handle_alloc(MPI_T_pvar_session given, int index, void *object,
                               MPI_T_pvar_handle *made, int *count)
{
    struct session *session = vb_mpit_object_of(VB_MPIT_SESSION, given);
    VB_MPIT_REQUIRE(session, MPI_T_ERR_INVALID_SESSION);
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_pvars, index), MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(made && count, MPI_T_ERR_INVALID);
    const struct vb_pvar *pvar = vb_pvar_at(index);
    struct vb_comm *comm = !pvar->counter && object ? vb_comm_of(*(MPI_Comm *)object) : NULL;
    VB_MPIT_REQUIRE(pvar->counter || comm, MPI_T_ERR_INVALID_HANDLE);

    if (comm)
        vb_unexpected_count_early();
    struct pvar_handle *handle = VB_NEW(struct pvar_handle);
    handle->session = session;
    handle->pvar = pvar;
    handle->gauge = comm ? pvar->gauge(comm) : pvar->counter->gauge;
    handle->value = starting_value(handle);
    if (comm && !vb_object_is_predefined(&comm->object))
        handle->retained = vb_comm_retain(comm);
    if (is_peak(handle))
        start_watching(handle);
    vb_list_append(&session->handles, &handle->link);
    vb_mpit_handle_add(VB_MPIT_PVAR, handle);
    *made = (MPI_T_pvar_handle)handle;
    *count = 1;
    return MPI_SUCCESS;
}

static int check_session(MPI_T_pvar_session session)
{
    return vb_mpit_object_of(VB_MPIT_SESSION, session) ? MPI_SUCCESS : MPI_T_ERR_INVALID_SESSION;
}

static int find_handle(MPI_T_pvar_session session, MPI_T_pvar_handle given,
                       struct pvar_handle **found)
{
    int error = check_session(session);
    VB_MPIT_REQUIRE(!error, error);
    *found = vb_mpit_object_of(VB_MPIT_PVAR, given);
    return *found && (*found)->session == (struct session *)session ? MPI_SUCCESS
                                                                    : MPI_T_ERR_INVALID_HANDLE;
}

int vb_api_t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *freed)
{
    struct pvar_handle *handle;
    int error = find_handle(session, freed ? *freed : MPI_T_PVAR_HANDLE_NULL, &handle);
    VB_MPIT_REQUIRE(!error, error);
    free_handle(handle);
    VB_MPIT_GIVE(freed, MPI_T_PVAR_HANDLE_NULL);
    return MPI_SUCCESS;
}

static void start(struct pvar_handle *handle)
{
    catch_up(handle);
    handle->running = true;
}

static void stop(struct pvar_handle *handle)
{
    catch_up(handle);
    handle->running = false;
}

static void reset(struct pvar_handle *handle)
{
    catch_up(handle);
    handle->value = starting_value(handle);
}

// No action has any effect on a level, so MPI_T_PVAR_ALL_HANDLES need not skip them.
static int act(MPI_T_pvar_session session, MPI_T_pvar_handle given,
               void action(struct pvar_handle *), int error_for_level)
{
    if (given == MPI_T_PVAR_ALL_HANDLES && check_session(session) == MPI_SUCCESS) {
        each_handle((struct session *)session, action);
        return MPI_SUCCESS;
    }
    struct pvar_handle *handle;
    int error = find_handle(session, given, &handle);
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(!vb_pvar_is_level(handle->pvar), error_for_level);
    action(handle);
    return MPI_SUCCESS;
}

int vb_api_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return act(session, handle, start, MPI_T_ERR_PVAR_NO_STARTSTOP);
}

int vb_api_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return act(session, handle, stop, MPI_T_ERR_PVAR_NO_STARTSTOP);
}

int vb_api_t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return act(session, handle, reset, MPI_T_ERR_PVAR_NO_WRITE);
}

// Finds the handle for a call that takes a buffer, and brings it up to date.
static int prepare(MPI_T_pvar_session session, MPI_T_pvar_handle given, const void *buffer,
                   bool writes, struct pvar_handle **found)
{
    int error = find_handle(session, given, found);
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(buffer, MPI_T_ERR_INVALID);
    VB_MPIT_REQUIRE(!writes || !vb_pvar_is_level((*found)->pvar), MPI_T_ERR_PVAR_NO_WRITE);
    catch_up(*found);
    return MPI_SUCCESS;
}

int vb_api_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle given, void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, false, &handle);
    VB_MPIT_REQUIRE(!error, error);
    *(unsigned long long *)buffer = handle->value;
    return MPI_SUCCESS;
}

int vb_api_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle given, const void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, true, &handle);
    VB_MPIT_REQUIRE(!error, error);
    handle->value = *(const unsigned long long *)buffer;
    return MPI_SUCCESS;
}

int vb_api_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle given, void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, true, &handle);
    VB_MPIT_REQUIRE(!error, error);
    *(unsigned long long *)buffer = handle->value;
    handle->value = starting_value(handle);
    return MPI_SUCCESS;
}
