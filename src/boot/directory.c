#include "boot/directory.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/watch.h"
#include <limits.h>
#include <poll.h>

struct vb_peer_address vb_own_address;

static struct vb_map addresses; // By id.

// In order of their ids, which follow our own job's.
static struct other_job {
    uint64_t job;
    int first_id, size;
} * *other_jobs;
static size_t other_job_count;
static struct vb_map jobs_by_number;

struct vb_name vb_directory_name(int id)
{
    if (id < vb_boot.size)
        return (struct vb_name){vb_boot.job, id, vb_boot.size};
    size_t low = 0;
    for (size_t high = other_job_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(other_jobs[middle]->first_id <= id ? &low : &high) = middle;
    }
    const struct other_job *job = other_jobs[low];
    return (struct vb_name){job->job, id - job->first_id, job->size};
}

static struct other_job *add_job(struct vb_name name)
{
    static int ids_given;
    if (name.job_size > INT_MAX / 2 - vb_boot.size - ids_given)
        vb_die("this process has met %d processes of other jobs, and can meet no more. Restart it "
               "from time to time.",
               ids_given);
    struct other_job *job = VB_NEW(struct other_job);
    *job = (struct other_job){name.job, vb_boot.size + ids_given, name.job_size};
    ids_given += name.job_size;
    if ((other_job_count & (other_job_count - 1)) == 0)
        other_jobs = vb_realloc(other_jobs, 2 * other_job_count + 1, sizeof(void *));
    vb_map_put(&jobs_by_number, vb_key(name.job), job);
    return other_jobs[other_job_count++] = job;
}

int vb_directory_id(struct vb_name name)
{
    if (name.job == vb_boot.job)
        return name.rank;
    const struct other_job *job = vb_map_get(&jobs_by_number, vb_key(name.job));
    return (job ? job : add_job(name))->first_id + name.rank;
}

void vb_directory_set_address(int id, const struct vb_peer_address *address)
{
    struct vb_peer_address *kept = vb_map_get(&addresses, vb_key((uint64_t)id));
    if (!kept)
        vb_map_put(&addresses, vb_key((uint64_t)id), kept = VB_NEW(struct vb_peer_address));
    *kept = *address;
    kept->host_name[sizeof kept->host_name - 1] = '\0';
}

const struct vb_peer_address *vb_directory_known_address(int id)
{
    return id == vb_boot.rank ? &vb_own_address : vb_map_get(&addresses, vb_key((uint64_t)id));
}

struct address_request {
    struct vb_list link;
    int rank;
    vb_address_handler *handler;
    char *failure;
};

// The launcher has been asked for the first that is queued. Handlers run from a timer, since an
// answer may be taken in the middle of anything.
static struct vb_list queued = VB_LIST_INIT(queued), answered = VB_LIST_INIT(answered);
static struct vb_map requests; // By rank.

static struct address_request *first_of(struct vb_list *list)
{
    return vb_list_is_empty(list) ? NULL : VB_CONTAINER(list->next, struct address_request, link);
}

static void run_handlers(VB_UNUSED struct vb_timer *timer)
{
    for (struct address_request *request; (request = first_of(&answered)); free(request)) {
        vb_list_remove(&request->link);
        vb_map_remove(&requests, vb_key((uint64_t)request->rank));
        if (request->handler)
            request->handler(request->rank, request->failure);
        free(request->failure);
    }
}

static void finish(struct address_request *request, bool has_address)
{
    static struct vb_timer soon = {.expired = run_handlers};
    request->failure = has_address ? NULL : vb_format("%s", vb_failure());
    vb_list_remove(&request->link);
    vb_list_append(&answered, &request->link);
    vb_timer_set(&soon, 0);
}

static void ask_next(struct vb_watch *answer)
{
    struct address_request *request;
    while ((request = first_of(&queued)) && (answer->fd = vb_launcher->ask(request->rank)) < 0)
        finish(request, false);
    vb_boot.is_fetching = request != NULL;
    if (request)
        vb_watch_add(answer);
}

static bool read_address(int rank, const char *text)
{
    struct vb_named_address read;
    if (!vb_address_read(text, &read))
        return vb_fail(
            false,
            "rank %d uses another version of Verbatim, and the two cannot work together. "
            "Have all ranks load the same one: ldd shows which a program finds on a host.",
            rank);
    vb_directory_set_address(rank, &read.address);
    return true;
}

static void take_answer(struct vb_watch *answer)
{
    struct address_request *request = first_of(&queued);
    char text[VB_ADDRESS_TEXT_MAX] = "";
    enum vb_answer outcome = request ? vb_launcher->take_answer(text) : VB_ANSWER_PENDING;
    if (outcome == VB_ANSWER_PENDING)
        return;
    vb_watch_remove(answer);
    finish(request, outcome == VB_ANSWER_GIVEN && read_address(request->rank, text));
    ask_next(answer);
}

static struct vb_watch answer_watch = {.ready = take_answer};

bool vb_directory_request(int id, vb_address_handler *handler)
{
    if (vb_directory_known_address(id))
        return true;
    if (id >= vb_boot.size)
        return vb_fail(false, "the address of rank %d of another job is not known here.",
                       vb_directory_name(id).rank);
    struct address_request *request = vb_map_get(&requests, vb_key((uint64_t)id));
    if (request) {
        take_answer(&answer_watch); // A caller that spins may never serve the poll set.
    } else {
        request = vb_duplicate(&(struct address_request){.rank = id}, sizeof *request);
        vb_map_put(&requests, vb_key((uint64_t)id), request);
        vb_list_append(&queued, &request->link);
        if (request == first_of(&queued))
            ask_next(&answer_watch);
    }
    request->handler = handler ?: request->handler;
    return !request->failure || vb_fail(false, "%s", request->failure);
}

void vb_directory_await(int64_t timeout)
{
    for (int64_t start = vb_now(); first_of(&queued) && vb_now() - start < timeout;) {
        poll(&(struct pollfd){.fd = answer_watch.fd, .events = POLLIN}, 1, 10);
        take_answer(&answer_watch);
    }
}

const struct vb_peer_address *vb_directory_address(int id)
{
    while (vb_directory_request(id, NULL) && !vb_directory_known_address(id))
        vb_directory_await(INT64_MAX);
    return vb_directory_known_address(id);
}
