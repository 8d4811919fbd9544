// The thread that reads and writes for nonblocking accesses, so that neither the application nor
// the progress thread waits for a disk.
#include "io/disk.h"
#include "util/thread.h"
#include "util/watch.h"

static pthread_t thread;
static bool started;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct vb_list jobs = VB_LIST_INIT(jobs);

static void enqueue(struct vb_disk_job *job)
{
    pthread_mutex_lock(&mutex);
    vb_list_append(&jobs, &job->link);
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&changed);
}

static struct vb_disk_job *dequeue(void)
{
    pthread_mutex_lock(&mutex);
    while (vb_list_is_empty(&jobs))
        pthread_cond_wait(&changed, &mutex);
    struct vb_disk_job *job = VB_CONTAINER(jobs.next, struct vb_disk_job, link);
    vb_list_remove(&job->link);
    pthread_mutex_unlock(&mutex);
    return job;
}

// A job with nothing to run ends the thread.
static void *serve(VB_UNUSED void *unused)
{
    for (struct vb_disk_job *job; (job = dequeue())->run;) {
        job->run(job);
        pthread_mutex_lock(&mutex);
        vb_list_append(&job->results->jobs, &job->link);
        bool is_news = !atomic_exchange(&job->results->any, true);
        pthread_mutex_unlock(&mutex);
        if (is_news)
            vb_watch_wake();
    }
    return NULL;
}

bool vb_disk_submit(struct vb_disk_job *job, struct vb_disk_results *results)
{
    job->results = results;
    started = started || vb_thread_start(&thread, "verbatim-disk", serve, NULL);
    if (started)
        enqueue(job);
    return started;
}

bool vb_disk_take_done(struct vb_disk_results *results, struct vb_list *taken)
{
    if (!atomic_load_explicit(&results->any, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&mutex);
    vb_list_move(taken, &results->jobs);
    atomic_store(&results->any, false);
    pthread_mutex_unlock(&mutex);
    return true;
}

void vb_disk_stop(void)
{
    static struct vb_disk_job last;
    if (!started)
        return;
    enqueue(&last);
    pthread_join(thread, NULL);
    started = false;
}
