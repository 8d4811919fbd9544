// PMIx, as srun --mpi=pmix and prterun serve it. The library takes milliseconds to load and need
// not be on every host, so it is opened only under such a launcher.
#include "boot/boot.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "config.h"
#include "util/diagnostic.h"

#define REMEDY "Use \"srun --mpi=pmi2\" or Verbatim's mpirun."

#ifdef HAVE_PMIX

#include <dlfcn.h>
#include <fcntl.h>
#include <pmix.h>
#include <unistd.h>

#define ADDRESS_KEY "verbatim.card"
#define FUNCTIONS(X)                                                                               \
    X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Get_nb) X(Error_string)

static struct {
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
    FUNCTIONS(DECLARE)
} pmix;

static pmix_proc_t self;
static bool is_attached;
static int answers[2]; // A pipe from PMIx's thread, which must not wait for our lock.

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

static bool succeeded(pmix_status_t status, const char *what)
{
    vb_launcher_requests++;
    return status == PMIX_SUCCESS ||
           vb_fail(false, "the launcher did not %s (PMIx says %s). " REMEDY, what,
                   pmix.Error_string(status));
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
    if (pipe2(answers, O_CLOEXEC | O_NONBLOCK) != 0)
        return vb_fail(false, "cannot make a pipe. Check the limit \"ulimit -n\".");
    if (!vb_pmix_load() || !attach())
        return false;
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

// A fence that collects no data: addresses are fetched one by one, when needed.
static bool publish(const char *address)
{
    pmix_value_t value = {PMIX_STRING, .data.string = (char *)address};
    static const pmix_key_t key = ADDRESS_KEY;
    return succeeded(pmix.Put(PMIX_GLOBAL, key, &value), "take this rank's address") &&
           succeeded(pmix.Commit(), "take this rank's address") &&
           succeeded(pmix.Fence(NULL, 0, NULL, 0), "gather the ranks");
}

// Below PIPE_BUF, so it is written and read whole.
struct pmix_answer {
    pmix_status_t status;
    char text[VB_ADDRESS_TEXT_MAX];
};

// The value stays PMIx's.
static void pass_on(pmix_status_t status, pmix_value_t *value, VB_UNUSED void *unused)
{
    struct pmix_answer answer = {.status = status};
    if (status == PMIX_SUCCESS && value && value->type == PMIX_STRING)
        snprintf(answer.text, sizeof answer.text, "%s", value->data.string);
    vb_assert(write(answers[1], &answer, sizeof answer) == sizeof answer);
}

static int ask(int rank)
{
    static pmix_proc_t owner; // PMIx may use it until it has answered.
    if (!is_attached)
        return vb_fail(-1, "the launcher gives no addresses while MPI is not in use.");
    owner = self;
    owner.rank = (pmix_rank_t)rank;
    pmix_status_t status = pmix.Get_nb(&owner, ADDRESS_KEY, NULL, 0, pass_on, NULL);
    if (status != PMIX_SUCCESS)
        pass_on(status, NULL, NULL);
    return answers[0];
}

static enum vb_answer take_answer(char address[VB_ADDRESS_TEXT_MAX])
{
    struct pmix_answer answer;
    if (read(answers[0], &answer, sizeof answer) != sizeof answer)
        return VB_ANSWER_PENDING;
    memcpy(address, answer.text, sizeof answer.text);
    return succeeded(answer.status, "give a peer's address") ? VB_ANSWER_GIVEN : VB_ANSWER_FAILED;
}

static void abort_job(int exit_code)
{
    if (attach())
        pmix.Abort(exit_code, "Verbatim ends the job", NULL, 0);
}

const struct vb_launcher vb_pmix_launcher = {start,       map_hosts, publish, ask,
                                             take_answer, abort_job, detach,  attach};

#else

bool vb_pmix_load(void)
{
    return vb_fail(false, "Verbatim was built without PMIx: install libpmix-dev (pmix-devel) and "
                          "build it again. Or: " REMEDY);
}

const struct vb_launcher vb_pmix_launcher = {.start = vb_pmix_load};

#endif
