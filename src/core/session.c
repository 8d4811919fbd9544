#include "core/session.h"
#include "util/pool.h"

static struct vb_pool pool;

struct vb_session *vb_session_new(struct vb_errhandler *errhandler, int thread_level)
{
    struct vb_session *session = vb_pool_get(&pool, sizeof(struct vb_session));
    *session = (struct vb_session){.errhandler = vb_errhandler_retain(errhandler),
                                   .thread_level = thread_level};
    vb_object_init(&session->object, VB_KIND_SESSION);
    vb_list_init(&session->comms);
    return session;
}

struct vb_list *vb_session_comms(struct vb_session *session)
{
    static struct vb_list of_world = VB_LIST_INIT(of_world);
    return session ? &session->comms : &of_world;
}

struct vb_session *vb_session_retain(struct vb_session *session)
{
    if (session)
        vb_object_retain(&session->object);
    return session;
}

void vb_session_release(struct vb_session *session)
{
    if (!session || !vb_object_release(&session->object))
        return;
    vb_errhandler_release(session->errhandler);
    vb_object_retire(&session->object);
    vb_pool_put(&pool, session);
}
