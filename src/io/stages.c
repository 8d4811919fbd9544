// Runs the stages of accesses. One task serves all the nonblocking ones, and looks only at those
// whose work has ended, however many are under way.
#include "core/endpoint.h"
#include "io/access.h"
#include "util/watch.h"

static bool poll_accesses(struct vb_task *task);

static struct vb_task driver = {.poll = poll_accesses};
static int64_t driven;
static struct vb_list ready = VB_LIST_INIT(ready);

void vb_access_work_done(struct vb_access *access)
{
    if (--access->pending == 0 && !access->blocking)
        vb_list_append(&ready, &access->link);
}

static void run_disk_work(struct vb_disk_job *job)
{
    struct vb_access *access = VB_CONTAINER(job, struct vb_access, job);
    access->disk_work(access);
}

void vb_access_use_disk(struct vb_access *access, vb_stage *work)
{
    access->disk_work = work;
    access->job.run = run_disk_work;
    if (access->blocking) {
        vb_unlock();
        work(access);
        vb_lock();
    } else if (vb_disk_submit(&access->job)) {
        access->pending++;
    } else {
        vb_warn_once("%s Nonblocking file accesses will hold up other MPI calls.", vb_failure());
        work(access);
    }
}

// The stage counts as work itself, since what it starts may end at once.
static void run_stage(struct vb_access *access)
{
    access->pending++;
    access->next(access);
    vb_access_work_done(access);
}

static void end_stages(struct vb_access *access)
{
    struct vb_list *collectives = &access->file->collectives;
    if (access->mode & VB_IO_ALL) {
        vb_list_remove(&access->turn);
        if (!vb_list_is_empty(collectives))
            vb_access_work_done(VB_CONTAINER(collectives->next, struct vb_access, turn));
    }
    if (!access->blocking && --driven == 0)
        vb_task_remove(&vb_main_endpoint, &driver);
    vb_access_finish(access);
}

static bool poll_accesses(VB_UNUSED struct vb_task *task)
{
    struct vb_list done, due;
    if (vb_disk_take_done(&done))
        VB_LIST_EACH (link, &done)
            vb_access_work_done(VB_CONTAINER(link, struct vb_access, job.link));
    if (vb_list_is_empty(&ready))
        return false;
    vb_list_move(&due, &ready);
    VB_LIST_EACH (link, &due) {
        struct vb_access *access = VB_CONTAINER(link, struct vb_access, link);
        (access->next ? run_stage : end_stages)(access);
    }
    return true;
}

void vb_access_launch(struct vb_access *access)
{
    struct vb_list *collectives = &access->file->collectives;
    access->next = access->mode & VB_IO_ALL ? vb_access_together : vb_access_alone;
    if (access->mode & VB_IO_ALL) {
        access->pending = !vb_list_is_empty(collectives);
        vb_list_append(collectives, &access->turn);
    }
    if (!access->blocking) {
        if (driven++ == 0)
            vb_task_add(&vb_main_endpoint, &driver);
        if (access->pending == 0)
            run_stage(access);
        vb_watch_note_work();
        return;
    }
    for (;;) {
        VB_WAIT_UNTIL(&vb_main_endpoint, access->pending == 0);
        if (!access->next)
            break;
        run_stage(access);
    }
    end_stages(access);
}
