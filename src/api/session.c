// Sessions and process sets.
#include "comm/session.h"
#include "api/text.h"
#include "checker/checker.h"
#include "generated/environment.h"
#include "mpit/observe.h"
#include "util/diagnostic.h"

int vb_api_session_init(struct vb_info *info, struct vb_errhandler *errhandler,
                        struct vb_session **session)
{
    int error = vb_errhandler_check(errhandler, VB_KIND_SESSION);
    vb_checker_prepare();
    if (!error)
        error = vb_session_open(info, errhandler, session);
    if (!error)
        vb_checker_start();
    return error ?: vb_observe_start();
}

int vb_api_session_finalize(struct vb_session **session)
{
    int error = vb_session_close(*session);
    if (!error)
        *session = NULL;
    return error;
}

int vb_api_session_get_nth_pset(struct vb_session *session VB_UNUSED,
                                struct vb_info *info VB_UNUSED, int n, int *pset_len,
                                char *pset_name)
{
    if (n < 0 || n >= vb_process_set_count())
        return vb_fail(MPI_ERR_ARG, "n is %d, but there are %d process sets.", n,
                       vb_process_set_count());
    return vb_give_text(vb_process_set_name(n), pset_name, pset_len);
}

int vb_api_group_from_session_pset(struct vb_session *session, const char *pset_name,
                                   struct vb_group **newgroup)
{
    *newgroup = vb_process_set(session, pset_name);
    if (!*newgroup)
        return vb_fail(MPI_ERR_ARG,
                       "there is no process set \"%.100s\". MPI_Session_get_nth_pset lists them.",
                       pset_name);
    return MPI_SUCCESS;
}

int vb_api_session_get_pset_info(struct vb_session *session, const char *pset_name,
                                 struct vb_info **info)
{
    struct vb_group *group;
    int error = vb_api_group_from_session_pset(session, pset_name, &group);
    if (error)
        return error;
    char size[16];
    snprintf(size, sizeof size, "%d", group->size);
    vb_group_release(group);
    *info = vb_info_new();
    vb_info_set(*info, "mpi_size", size);
    return MPI_SUCCESS;
}
