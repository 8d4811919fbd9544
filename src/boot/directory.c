#include "boot/directory.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/watch.h"
#include <limits.h>

// Before the job's fence, a request that takes longer is probably for a rank that has not started.
#define PROMPT_ANSWER (250 * VB_MILLISECOND)
#define LOOKING_INTERVAL (50 * VB_MICROSECOND)

struct vb_peer_address vb_own_address;

// By id. They may be many, so they are unpacked only while they are used.
static struct vb_map packed_addresses, unpacked_addresses;
enum { MOST_UNPACKED = 64 };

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
    struct vb_peer_address kept = *address;
    kept.host_name[sizeof kept.host_name - 1] = '\0';
    free(vb_map_remove(&packed_addresses, vb_key((uint64_t)id)));
    vb_map_put(&packed_addresses, vb_key((uint64_t)id), vb_address_pack(&kept));
    struct vb_peer_address *in_use = vb_map_get(&unpacked_addresses, vb_key((uint64_t)id));
    if (in_use)
        *in_use = kept;
}

static void drop_unpacked(VB_UNUSED struct vb_timer *timer)
{
    vb_map_free_values(&unpacked_addresses);
}

const struct vb_peer_address *vb_directory_known_address(int id)
{
    static struct vb_timer soon = {.expired = drop_unpacked};
    if (id == vb_boot.rank)
        return &vb_own_address;
    vb_lock_process();
    struct vb_peer_address *address = vb_map_get(&unpacked_addresses, vb_key((uint64_t)id));
    const struct vb_packed_address *packed = vb_map_get(&packed_addresses, vb_key((uint64_t)id));
    if (address || !packed)
        return address;
    vb_address_unpack(packed, address = VB_NEW(struct vb_peer_address));
    vb_map_put(&unpacked_addresses, vb_key((uint64_t)id), address);
    if (unpacked_addresses.count > MOST_UNPACKED && !vb_timer_is_set(&soon))
        vb_timer_set(&soon, 0);
    return address;
}

struct address_request {
    struct vb_list link;
    int rank;
    bool is_answered;
    vb_address_handler *handler;
    char *failure;
};

// A launcher that takes one request at a time has the first that is queued. Handlers run from a
// timer, since an answer may be taken in the middle of anything.
static struct vb_list queued = VB_LIST_INIT(queued), answered = VB_LIST_INIT(answered);
static struct vb_map requests; // By rank.
static int64_t last_asked_at;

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

static void finish(struct address_request *request, const char *failure)
{
    static struct vb_timer soon = {.expired = run_handlers};
    request->is_answered = true;
    request->failure = failure ? vb_format("%s", failure) : NULL;
    vb_list_remove(&request->link);
    vb_list_append(&answered, &request->link);
    vb_timer_set(&soon, 0);
    if (!first_of(&queued))
        vb_boot.is_fetching = false;
}

static void stop_expecting(VB_UNUSED struct vb_timer *timer)
{
    vb_boot.is_fetching = false;
}

static bool ask(struct address_request *request)
{
    static struct vb_timer patience = {.expired = stop_expecting};
    vb_boot.is_fetching = true;
    last_asked_at = vb_now();
    if (!vb_boot.all_have_started)
        vb_timer_set(&patience, PROMPT_ANSWER);
    if (vb_launcher->ask(request->rank))
        return true;
    finish(request, vb_failure());
    return false;
}

static bool read_address(int rank, const char *text)
{
    struct vb_peer_address address;
    if (!vb_address_read_bare(text, &address))
        return vb_fail(
            false,
            "rank %d uses another version of Verbatim, and the two cannot work together. "
            "Have all ranks load the same one: ldd shows which a program finds on a host.",
            rank);
    if (!vb_boot.all_have_started && !vb_uniform_check(rank, &address))
        return false;
    vb_directory_set_address(rank, &address);
    return true;
}

void vb_directory_answer(int rank, const char *address, const char *failure)
{
    struct address_request *request = vb_map_get(&requests, vb_key((uint64_t)rank));
    if (!request || request->is_answered)
        return;
    finish(request, !address ? failure : read_address(rank, address) ? NULL : vb_failure());
    while (!vb_launcher->awaits_late_ranks && (request = first_of(&queued)) && !ask(request))
        continue;
}

// A caller that spins may never serve the poll set. It may also ask for thousands of ranks in turn.
static void look_for_answers(void)
{
    static int64_t due;
    if (vb_now() < due)
        return;
    vb_launcher->collect(0);
    due = vb_now() + LOOKING_INTERVAL;
}

bool vb_directory_request(int id, vb_address_handler *handler)
{
    if (vb_directory_known_address(id))
        return true;
    if (id >= vb_boot.size)
        return vb_fail(false, "the address of rank %d of another job is not known here.",
                       vb_directory_name(id).rank);
    struct address_request *request = vb_map_get(&requests, vb_key((uint64_t)id));
    if (!request) {
        request = vb_duplicate(&(struct address_request){.rank = id}, sizeof *request);
        vb_map_put(&requests, vb_key((uint64_t)id), request);
        vb_list_append(&queued, &request->link);
        if (vb_launcher->awaits_late_ranks || request == first_of(&queued))
            ask(request);
    } else if (!request->is_answered) {
        look_for_answers();
    }
    request->handler = handler ?: request->handler;
    return !request->failure || vb_fail(false, "%s", request->failure);
}

void vb_directory_await(int64_t timeout)
{
    for (int64_t start = vb_now();
         first_of(&queued) && vb_now() - start < timeout &&
         (vb_boot.all_have_started || vb_now() - last_asked_at < PROMPT_ANSWER);)
        vb_launcher->collect(10);
}

const struct vb_peer_address *vb_directory_address(int id)
{
    while (vb_directory_request(id, NULL) && !vb_directory_known_address(id))
        vb_launcher->collect(10);
    return vb_directory_known_address(id);
}
