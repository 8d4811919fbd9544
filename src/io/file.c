#include "io/file.h"
#include "io/image.h"
#include "p2p/explain.h"
#include "p2p/wait.h"
#include "util/memory.h"

static struct vb_pool pool;
struct vb_map vb_open_files;

struct vb_file *vb_file_new(struct vb_comm *comm, const char *name, int amode,
                            struct vb_errhandler *errhandler)
{
    struct vb_file *file = vb_pool_get(&pool, sizeof(struct vb_file));
    *file = (struct vb_file){.errhandler = vb_errhandler_retain(errhandler),
                             .comm = comm,
                             .endpoint = comm->endpoint,
                             .fd = -1,
                             .amode = amode,
                             .size_limit = INT64_MAX,
                             .name = vb_format("%s", name),
                             .atomic_mutex = PTHREAD_MUTEX_INITIALIZER};
    vb_object_init(&file->object, VB_KIND_FILE);
    vb_list_init(&file->collectives);
    vb_list_init(&file->unreported);
    vb_view_init(&file->view, 0, vb_type_byte, vb_type_byte, "native", true);
    return file;
}

void vb_file_explain(const void *file, struct vb_report *report)
{
    if (!vb_explain_messages(report, ((const struct vb_file *)file)->comm))
        report->awaited = "the file system";
}

void vb_file_drain(struct vb_file *file)
{
    VB_WAIT_UNTIL(file->endpoint, file->accesses == 0, .explain = vb_file_explain, .subject = file);
}

void vb_file_forget_views(struct vb_file *file)
{
    size_t position = 0;
    for (void *view; (view = vb_rank_table_next(&file->views, &position));)
        free(view);
    vb_rank_table_clear(&file->views);
    vb_rank_table_clear(&file->view_sent_to);
}

void vb_file_release(struct vb_file *file)
{
    if (!vb_object_release(&file->object))
        return;
    vb_file_forget_views(file);
    vb_io_room_free(file->room);
    vb_view_clear(&file->view);
    vb_comm_release(file->comm);
    vb_errhandler_release(file->errhandler);
    free(file->subgroups.order);
    size_t position = 0;
    for (void *answer; (answer = vb_rank_table_next(&file->shared.answers, &position));)
        free(answer);
    vb_rank_table_clear(&file->shared.answers);
    free(file->name);
    free(file->path_to_erase);
    vb_object_retire(&file->object);
    vb_pool_put(&pool, file);
}
