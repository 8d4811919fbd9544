// PMIx, as srun --mpi=pmix and prterun serve it. The library takes milliseconds to load and need
// not be on every host, so it is opened only under such a launcher.
#include "boot/boot.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "config.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/setting.h"

#define REMEDY "Use \"srun --mpi=pmi2\" or Verbatim's mpirun."

static int64_t patience = 600 * VB_SECOND;
VB_SETTING(patience, "PMIX_TIMEOUT", VB_DURATION, .min = VB_MILLISECOND,
           .help = "Under PMIx, how long a rank waits for a peer to start MPI. PMIx "
                   "does not tell whether that has ended instead.");

#ifdef HAVE_PMIX

#include "util/memory.h"
#include "util/tsan.h"
#include "util/watch.h"
#include <dlfcn.h>
#include <pmix.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define ADDRESS_KEY "verbatim.card"
#define FUNCTIONS(X) X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Get) X(Get_nb) X(Error_string)

static struct {
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
    FUNCTIONS(DECLARE)
} pmix;

static pmix_proc_t self;
static bool is_attached;

#define TIME_TO_ASK_AGAIN (100 * VB_MILLISECOND)

struct pmix_request {
    struct vb_list link;
    pmix_proc_t owner; // PMIx may use it until it has answered.
    bool is_with_pmix, may_be_early;
    struct vb_stopwatch waited;

    // From PMIx's thread, which must not wait for our lock.
    pmix_status_t status;
    char *address;
    struct pmix_request *next_answered;
};

static void take_answers(struct vb_watch *watch);
static void ask_again(struct vb_timer *timer);

static struct vb_list requests = VB_LIST_INIT(requests);
static struct pmix_request *_Atomic answered;
static struct vb_watch answer_watch = {.ready = take_answers};
static struct vb_timer retry = {.expired = ask_again};

bool vb_pmix_load(void)
{
    void *library = dlopen(PMIX_LIBRARY_DIRECTORY "/libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    bool found = library;
#define FIND(name) found = found && (*(void **)&pmix.name = dlsym(library, "PMIx_" #name));
    FUNCTIONS(FIND)
    return found || vb_fail(false, "cannot load PMIx: %s. " REMEDY, dlerror());
}

static bool is_success(pmix_status_t status, const char *what)
{
    return status == PMIX_SUCCESS ||
           vb_fail(false, "the launcher did not %s (PMIx says %s). " REMEDY, what,
                   pmix.Error_string(status));
}

static bool succeeded(pmix_status_t status, const char *what)
{
    vb_launcher_requests++;
    return is_success(status, what);
}

// Only of what came with the greeting, which costs no request.
static pmix_value_t *get(pmix_rank_t rank, const char *key)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    pmix_info_t only_local = {.key = PMIX_OPTIONAL, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_value_t *value;
    return pmix.Get(&owner, key, &only_local, 1, &value) == PMIX_SUCCESS ? value : NULL;
}

static bool get_number(pmix_rank_t rank, const char *key, int *number)
{
    pmix_value_t *value = get(rank, key);
    bool is_number = value && (value->type == PMIX_UINT32 || value->type == PMIX_INT);
    if (is_number)
        *number = (int)value->data.uint32;
    free(value);
    return is_number;
}

// PMIx's threads must take none of the application's signals.
static bool attach(void)
{
    if (is_attached)
        return true;
    sigset_t mask = vb_block_signals();
    is_attached = succeeded(pmix.Init(&self, NULL, 0), "answer");
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    answered = NULL; // PMIx has forgotten the requests of an earlier session.
    VB_LIST_EACH (link, &requests) {
        VB_CONTAINER(link, struct pmix_request, link)->is_with_pmix = false;
        vb_timer_set(&retry, 0);
    }
    return is_attached;
}

// This also ends its threads.
static void detach(VB_UNUSED bool is_exiting)
{
    if (is_attached)
        pmix.Finalize(NULL, 0);
    is_attached = false;
}

// The variable lists the stores that the server offers. With PMIx 4's first choice, a client finds
// no peer's data once it has started a second time.
static void choose_store(void)
{
    const char *stores = getenv("PMIX_GDS_MODULE");
    if (stores && strstr(stores, "ds21") && strstr(stores, "hash"))
        setenv("PMIX_GDS_MODULE", "hash", true);
}

static bool start(void)
{
    choose_store();
    if ((answer_watch.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return vb_fail(false, "cannot make a descriptor. Check the limit \"ulimit -n\".");
    vb_watch_add(&answer_watch);
    if (!vb_pmix_load() || !attach())
        return false;
    // PMIx_Fence hangs or fails if a rank ends a session meanwhile, and so leaves the server.
    vb_boot.needs_own_barrier = true;
    vb_boot.rank = (int)self.rank;
    vb_boot.job = vb_hash_text(self.nspace);
    get_number(self.rank, PMIX_APPNUM, &vb_boot.app_number);
    get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, &vb_boot.universe_size);
    return get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &vb_boot.size) ||
           vb_fail(false, "the launcher does not give the job's size. " REMEDY);
}

// The caller frees it. NULL if there is none.
static char *get_text(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value = get(rank, key);
    char *text = value && value->type == PMIX_STRING ? value->data.string : NULL;
    free(value);
    return text;
}

// Not by PMIX_NODEID, which Slurm gives for local ranks only.
static bool map_by_names(struct vb_host_map *hosts)
{
    struct vb_map met = {0};
    int rank = 0;
    for (char *name; rank < vb_boot.size && (name = get_text((pmix_rank_t)rank, PMIX_HOSTNAME));
         rank++) {
        vb_host_map_append(hosts, vb_host_number(&met, vb_key(vb_hash_text(name))));
        free(name);
    }
    vb_map_clear(&met);
    return rank == vb_boot.size ||
           vb_fail(false, "the launcher does not give rank %d's host. " REMEDY, rank);
}

static bool map_hosts(struct vb_host_map *hosts)
{
    char *map = get_text(PMIX_RANK_WILDCARD, PMIX_ANL_MAP);
    bool is_mapped = map && vb_host_map_parse(hosts, map, vb_boot.size);
    free(map);
    return is_mapped || map_by_names(hosts);
}

static bool publish(const char *address)
{
    pmix_value_t value = {PMIX_STRING, .data.string = (char *)address};
    static const pmix_key_t key = ADDRESS_KEY;
    return succeeded(pmix.Put(PMIX_GLOBAL, key, &value), "take this rank's address") &&
           succeeded(pmix.Commit(), "take this rank's address");
}

// The value stays PMIx's.
static void pass_on(pmix_status_t status, pmix_value_t *value, void *asked)
{
    struct pmix_request *request = asked;
    bool is_text = status == PMIX_SUCCESS && value && value->type == PMIX_STRING;
    free(request->address);
    request->address = vb_format("%s", is_text ? value->data.string : "");
    request->status = status;
    request->next_answered = answered;
    vb_tsan_release(request);
    while (!atomic_compare_exchange_weak(&answered, &request->next_answered, request))
        continue;
    eventfd_write(answer_watch.fd, 1);
}

static void keep_asking(void)
{
    if (!vb_timer_is_set(&retry))
        vb_timer_set(&retry, TIME_TO_ASK_AGAIN);
}

static void hand_to_pmix(struct pmix_request *request)
{
    request->is_with_pmix = true;
    request->may_be_early = !vb_boot.all_have_started;
    if (request->may_be_early)
        keep_asking();
    vb_launcher_requests++;
    pmix_status_t status = pmix.Get_nb(&request->owner, ADDRESS_KEY, NULL, 0, pass_on, request);
    if (status != PMIX_SUCCESS)
        pass_on(status, NULL, request);
}

static bool ask(int rank)
{
    if (!is_attached)
        return vb_fail(false, "the launcher gives no addresses while MPI is not in use.");
    struct pmix_request *request = VB_NEW(struct pmix_request);
    request->owner = self;
    request->owner.rank = (pmix_rank_t)rank;
    vb_list_append(&requests, &request->link);
    hand_to_pmix(request);
    return true;
}

static void drop(struct pmix_request *request)
{
    vb_list_remove(&request->link);
    free(request->address);
    free(request);
}

// A request that is given up stays for as long as PMIx has it.
static void give_up(struct pmix_request *request)
{
    vb_failure_set("it has not started MPI within %g s, and may have ended without. If it is only "
                   "late, raise VERBATIM_PMIX_TIMEOUT.",
                   (double)patience / VB_SECOND);
    vb_directory_answer((int)request->owner.rank, NULL, vb_failure());
    request->may_be_early = false;
    if (!request->is_with_pmix)
        drop(request);
}

static void ask_again(VB_UNUSED struct vb_timer *timer)
{
    VB_LIST_EACH (link, &requests) {
        struct pmix_request *request = VB_CONTAINER(link, struct pmix_request, link);
        bool is_late = request->may_be_early && !vb_boot.all_have_started;
        if (!is_attached)
            return;
        if (is_late && vb_stopwatch_read(&request->waited) >= patience)
            give_up(request);
        else if (!request->is_with_pmix)
            hand_to_pmix(request);
        else if (is_late)
            keep_asking();
    }
}

// A server waits for a rank to publish only for a time of its own choosing, and that rank's server
// may not even be up.
static void take_answer(struct pmix_request *request)
{
    pmix_status_t status = request->status;
    if (status != PMIX_SUCCESS && (request->may_be_early || !is_attached)) {
        request->is_with_pmix = false;
        keep_asking();
        return;
    }
    bool is_given = is_success(status, "give a peer's address");
    vb_directory_answer((int)request->owner.rank, is_given ? request->address : NULL, vb_failure());
    drop(request);
}

static void take_answers(struct vb_watch *watch)
{
    eventfd_read(watch->fd, &(eventfd_t){0});
    for (struct pmix_request *next, *request = atomic_exchange(&answered, NULL); request;
         request = next) {
        vb_tsan_acquire(request);
        next = request->next_answered;
        take_answer(request);
    }
}

static void collect(int milliseconds)
{
    if (poll(&(struct pollfd){.fd = answer_watch.fd, .events = POLLIN}, 1, milliseconds) > 0)
        take_answers(&answer_watch);
    if (vb_timer_is_set(&retry) && retry.deadline <= vb_now()) { // Our caller may serve no timers.
        vb_timer_cancel(&retry);
        ask_again(&retry);
    }
}

static void abort_job(int exit_code)
{
    if (attach())
        pmix.Abort(exit_code, "Verbatim ends the job", NULL, 0);
}

const struct vb_launcher vb_pmix_launcher = {.start = start,
                                             .map_hosts = map_hosts,
                                             .awaits_late_ranks = true,
                                             .publish = publish,
                                             .ask = ask,
                                             .collect = collect,
                                             .abort = abort_job,
                                             .detach = detach,
                                             .attach = attach};

#else

bool vb_pmix_load(void)
{
    return vb_fail(false, "Verbatim was built without PMIx: install libpmix-dev (pmix-devel) and "
                          "build it again. Or: " REMEDY);
}

const struct vb_launcher vb_pmix_launcher = {.start = vb_pmix_load};

#endif
