// PMIx, as srun --mpi=pmix and prterun serve it. The library takes milliseconds to load and need
// not be on every host, so it is opened only under such a launcher.
#include "boot/boot.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "config.h"
#include "util/map.h"
#include "util/message.h"

#define REMEDY "Use \"srun --mpi=pmi2\" or Verbatim's mpirun."

#ifdef HAVE_PMIX

#include <dlfcn.h>
#include <pmix.h>

#define CARD_KEY "verbatim.card"
#define FUNCTIONS(X) X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Error_string)

static struct {
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
    FUNCTIONS(DECLARE)
} pmix;

static pmix_proc_t self;
static bool is_attached;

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

static pmix_status_t get(pmix_rank_t rank, const char *key, bool optional, pmix_value_t **value)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    pmix_info_t only_local = {.key = PMIX_OPTIONAL, .value = {PMIX_BOOL, .data.flag = true}};
    return pmix.Get(&owner, key, optional ? &only_local : NULL, optional, value);
}

// These came with the greeting, and cost no request.
static bool get_number(pmix_rank_t rank, const char *key, int *number)
{
    pmix_value_t *value;
    if (get(rank, key, true, &value) != PMIX_SUCCESS)
        return false;
    bool is_number = value->type == PMIX_UINT32 || value->type == PMIX_INT;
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
    pmix_value_t *value;
    if (get(rank, key, true, &value) != PMIX_SUCCESS)
        return NULL;
    char *text = value->type == PMIX_STRING ? value->data.string : NULL;
    free(value);
    return text;
}

// Not by PMIX_NODEID, which Slurm gives for local ranks only.
static bool map_by_names(int *host_of_rank)
{
    struct vb_map first_ranks = {0};
    int rank = 0;
    for (char *name; rank < vb_boot.size && (name = get_text((pmix_rank_t)rank, PMIX_HOSTNAME));
         rank++) {
        int *first =
            vb_map_get_or_put(&first_ranks, vb_key(vb_hash_text(name)), &host_of_rank[rank]);
        host_of_rank[rank] = (int)(first - host_of_rank);
        free(name);
    }
    vb_map_clear(&first_ranks);
    return rank == vb_boot.size ||
           vb_fail(false, "the launcher does not give rank %d's host. " REMEDY, rank);
}

static bool map_hosts(int *host_of_rank)
{
    char *map = get_text(PMIX_RANK_WILDCARD, PMIX_ANL_MAP);
    bool is_mapped = map && vb_host_map_parse(map, host_of_rank, vb_boot.size);
    free(map);
    return is_mapped || map_by_names(host_of_rank);
}

// A fence that collects no data: cards are fetched one by one, when needed.
static bool publish(void)
{
    pmix_value_t card = {PMIX_BYTE_OBJECT,
                         .data.bo = {(char *)&vb_own_address, sizeof vb_own_address}};
    static const pmix_key_t key = CARD_KEY;
    return succeeded(pmix.Put(PMIX_GLOBAL, key, &card), "take this rank's address") &&
           succeeded(pmix.Commit(), "take this rank's address") &&
           succeeded(pmix.Fence(NULL, 0, NULL, 0), "gather the ranks");
}

static bool fetch(int rank, struct vb_peer_address *card)
{
    if (!is_attached)
        return vb_fail(false, "the launcher gives no addresses while MPI is not in use.");
    pmix_value_t *value;
    if (!succeeded(get((pmix_rank_t)rank, CARD_KEY, false, &value), "give a peer's address"))
        return false;
    bool is_bytes = value->type == PMIX_BYTE_OBJECT;
    bool is_card = is_bytes && value->data.bo.size == sizeof *card;
    if (is_card)
        memcpy(card, value->data.bo.bytes, sizeof *card);
    if (is_bytes)
        free(value->data.bo.bytes);
    free(value);
    return is_card || vb_fail(false,
                              "rank %d's address is unreadable. Do all ranks use the same "
                              "version of Verbatim?",
                              rank);
}

static void abort_job(int exit_code)
{
    if (attach())
        pmix.Abort(exit_code, "Verbatim ends the job", NULL, 0);
}

const struct vb_launcher vb_pmix_launcher = {start,     map_hosts, publish, fetch,
                                             abort_job, detach,    attach};

#else

bool vb_pmix_load(void)
{
    return vb_fail(false, "Verbatim was built without PMIx: install libpmix-dev (pmix-devel) and "
                          "build it again. Or: " REMEDY);
}

const struct vb_launcher vb_pmix_launcher = {.start = vb_pmix_load};

#endif
