// Sessions of performance variables, and their handles.
#include "generated/tools.h"
#include "mpit/interface.h"
#include "mpit/pvar.h"
#include "mpit/reading.h"
#include "p2p/unexpected.h"
#include "util/list.h"
#include "util/memory.h"

struct session {
    struct vb_list link, handles;
};

struct pvar_handle {
    struct vb_list link;
    struct session *session;
    const struct vb_pvar *pvar;
    struct vb_comm *retained; // Or NULL.
    int count;
    struct vb_reading readings[];
};

static struct vb_list sessions = VB_LIST_INIT(sessions);

static void each_reading(struct pvar_handle *handle, void visit(struct vb_reading *))
{
    for (int at = 0; at < handle->count; at++)
        visit(&handle->readings[at]);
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
    each_reading(handle, vb_reading_close);
    if (handle->retained)
        vb_comm_release(handle->retained);
    free(handle);
}

static void free_session(struct session *session)
{
    VB_LIST_EACH (link, &session->handles)
        free_handle(VB_CONTAINER(link, struct pvar_handle, link));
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
    *count = pvar->of_rank ? comm->remote_size : 1;
    struct pvar_handle *handle = vb_alloc(sizeof *handle + *count * sizeof *handle->readings);
    *handle = (struct pvar_handle){.session = session, .pvar = pvar, .count = *count};
    struct vb_reading reading = {.gauge = pvar->gauge     ? pvar->gauge(comm)
                                          : pvar->counter ? pvar->counter->gauge
                                                          : NULL,
                                 .counter = pvar->counter,
                                 .of_rank = pvar->of_rank,
                                 .comm = comm,
                                 .reads = vb_pvar_is_level(pvar) ? VB_READS_LEVEL
                                          : pvar->var_class == MPI_T_PVAR_CLASS_HIGHWATERMARK
                                              ? VB_READS_PEAK
                                              : VB_READS_GROWTH};
    for (; reading.rank < *count; reading.rank++)
        handle->readings[reading.rank] = reading;
    each_reading(handle, vb_reading_open);
    if (comm && !vb_object_is_predefined(&comm->object))
        handle->retained = vb_comm_retain(comm);
    vb_list_append(&session->handles, &handle->link);
    vb_mpit_handle_add(VB_MPIT_PVAR, handle);
    *made = (MPI_T_pvar_handle)handle;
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

static void reset(struct vb_reading *reading)
{
    vb_reading_catch_up(reading);
    vb_reading_clear(reading);
}

// No action has any effect on a level, so MPI_T_PVAR_ALL_HANDLES need not skip them.
static int act(MPI_T_pvar_session session, MPI_T_pvar_handle given,
               void action(struct vb_reading *), int error_for_level)
{
    if (given == MPI_T_PVAR_ALL_HANDLES && check_session(session) == MPI_SUCCESS) {
        VB_LIST_EACH (link, &((struct session *)session)->handles)
            each_reading(VB_CONTAINER(link, struct pvar_handle, link), action);
        return MPI_SUCCESS;
    }
    struct pvar_handle *handle;
    int error = find_handle(session, given, &handle);
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(!vb_pvar_is_level(handle->pvar), error_for_level);
    each_reading(handle, action);
    return MPI_SUCCESS;
}

int vb_api_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return act(session, handle, vb_reading_start, MPI_T_ERR_PVAR_NO_STARTSTOP);
}

int vb_api_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return act(session, handle, vb_reading_stop, MPI_T_ERR_PVAR_NO_STARTSTOP);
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
    each_reading(*found, vb_reading_catch_up);
    return MPI_SUCCESS;
}

static void give_values(const struct pvar_handle *handle, unsigned long long *values)
{
    for (int at = 0; at < handle->count; at++)
        values[at] = handle->readings[at].value;
}

int vb_api_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle given, void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, false, &handle);
    VB_MPIT_REQUIRE(!error, error);
    give_values(handle, buffer);
    return MPI_SUCCESS;
}

int vb_api_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle given, const void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, true, &handle);
    VB_MPIT_REQUIRE(!error, error);
    for (int at = 0; at < handle->count; at++)
        handle->readings[at].value = ((const unsigned long long *)buffer)[at];
    return MPI_SUCCESS;
}

int vb_api_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle given, void *buffer)
{
    struct pvar_handle *handle;
    int error = prepare(session, given, buffer, true, &handle);
    VB_MPIT_REQUIRE(!error, error);
    give_values(handle, buffer);
    each_reading(handle, vb_reading_clear);
    return MPI_SUCCESS;
}
