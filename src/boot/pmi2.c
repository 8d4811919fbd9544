// PMI-2, as srun --mpi=pmi2 and Hydra serve it.
#include "boot/boot.h"
#include "boot/descriptors.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "boot/wire.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/watch.h"
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <slurm/pmi2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define ADDRESS_KEY "card" // As in every version: see `publish` in boot/launcher.h.
_Static_assert(VB_ADDRESS_TEXT_MAX < PMI2_MAX_VALLEN, "an address is one value");

static int connection;
static char job_name[256];
static bool is_finalized;

static bool is_hydra(void)
{
    return strncmp(job_name, "kvs_", 4) == 0;
}

static bool is_success(int result, const char *what)
{
    return result == PMI2_SUCCESS ||
           vb_fail(false, "the launcher did not %s (PMI-2 error %d). It may have ended the job.",
                   what, result);
}

static bool succeeded(int result, const char *what)
{
    vb_launcher_requests++;
    return is_success(result, what);
}

static void limit_waits(int64_t nanoseconds)
{
    struct timeval limit = {nanoseconds / VB_SECOND, nanoseconds % VB_SECOND / VB_MICROSECOND};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

// Some launchers never answer. Each signal would make libpmi2 start its wait again.
static bool greet(void)
{
    int spawned;
    sigset_t mask = vb_block_signals();
    limit_waits(vb_launch_timeout);
    int result = PMI2_Init(&spawned, &vb_boot.size, &vb_boot.rank, &vb_boot.app_number);
    limit_waits(0);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return succeeded(result, "answer") ||
           vb_fail(false,
                   "the launcher does not answer in PMI-2 (error %d); Hydra 5 and Intel MPI's do "
                   "not. Start the job with Verbatim's mpirun, \"srun --mpi=pmi2\" or "
                   "\"srun --mpi=pmix\".",
                   result);
}

static bool get_attribute(const char *name, char value[PMI2_MAX_VALLEN])
{
    int found = 0;
    return succeeded(PMI2_Info_GetJobAttr(name, value, PMI2_MAX_VALLEN, &found), "answer") && found;
}

static bool find_connection(void)
{
    if ((connection = vb_inherited_socket("PMI_FD")) < 0)
        return false;
    vb_boot.launcher_pid = vb_socket_peer(connection).pid;
    char byte;
    return recv(connection, &byte, 1, MSG_PEEK | MSG_DONTWAIT) != 0 ||
           vb_fail(false,
                   "the launcher's connection is used up or closed. Under this launcher a rank "
                   "cannot run a second MPI program: use mpirun, or an srun for each.");
}

static bool start(void)
{
    if (!find_connection() || !greet() ||
        !succeeded(PMI2_Job_GetId(job_name, sizeof job_name), "name the job"))
        return false;
    vb_boot.job = vb_hash_text(job_name);
    vb_boot.needs_all_addresses = is_hydra();
    char universe[PMI2_MAX_VALLEN];
    if (get_attribute("universeSize", universe))
        vb_boot.universe_size = (int)strtol(universe, NULL, 10);
    return true;
}

struct key {
    char text[PMI2_MAX_KEYLEN];
};

static struct key key_of(const char *name, int number)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s-%d", name, number);
    return key;
}

// A value can be got after the next fence.
static bool put(const char *name, int number, const char *value)
{
    return succeeded(PMI2_KVS_Put(key_of(name, number).text, value), "take this rank's address");
}

static bool get(const char *name, int number, char value[PMI2_MAX_VALLEN])
{
    int length;
    return succeeded(PMI2_KVS_Get(job_name, PMI2_ID_NULL, key_of(name, number).text, value,
                                  PMI2_MAX_VALLEN, &length),
                     "give a peer's address");
}

// Hydra answers a fence at once, but denies having a key only when all ranks have come to it.
static bool fence(void)
{
    if (!is_success(PMI2_KVS_Fence(), "gather the ranks"))
        return false;
    if (is_hydra())
        get("absent", 0, (char[PMI2_MAX_VALLEN]){0});
    return true;
}

// Where the launcher does not say which ranks share a host, each puts its host's identity, the
// first of each group joins its group's into one value, and rank 0 makes the map from those. So no
// rank fetches a key for every other.
enum { IDENTITY_DIGITS = 16, VALUE_LENGTH = 960, GROUP = VALUE_LENGTH / IDENTITY_DIGITS };
_Static_assert(VALUE_LENGTH < PMI2_MAX_VALLEN, "launchers take it whole");

#define GARBLED "the launcher has garbled %s. Use \"srun --mpi=pmix\" or Verbatim's mpirun."

// Of the ranks from `first` on, at most `most`.
static bool get_identities(const char *name, int first, int most, char value[PMI2_MAX_VALLEN])
{
    size_t length = (size_t)vb_min(most, vb_boot.size - first) * IDENTITY_DIGITS;
    return get(name, first, value) &&
           (strlen(value) == length || vb_fail(false, GARBLED, "a host's identity"));
}

// The name tells apart virtual machines that were copied while running.
static bool put_identity(void)
{
    char value[IDENTITY_DIGITS + 1];
    snprintf(value, sizeof value, "%016" PRIx64,
             vb_own_address.host + vb_hash_text(vb_host_name()));
    return put("host", vb_boot.rank, value);
}

static bool put_group(void)
{
    char group[VALUE_LENGTH + 1] = "", value[PMI2_MAX_VALLEN];
    for (int index = 0; index < GROUP && vb_boot.rank + index < vb_boot.size; index++) {
        if (!get_identities("host", vb_boot.rank + index, 1, value))
            return false;
        memcpy(group + (size_t)index * IDENTITY_DIGITS, value, IDENTITY_DIGITS);
    }
    return put("hosts", vb_boot.rank, group);
}

// Numbers the hosts in order of their first ranks, which makes for a short map.
static bool get_groups(struct vb_host_map *hosts)
{
    struct vb_map met = {0};
    char group[PMI2_MAX_VALLEN];
    int rank = 0;
    for (; rank < vb_boot.size; rank++) {
        if (rank % GROUP == 0 && !get_identities("hosts", rank, GROUP, group))
            break;
        struct vb_key identity;
        _Static_assert(sizeof identity == IDENTITY_DIGITS, "the digits are the key");
        memcpy(&identity, group + (size_t)(rank % GROUP) * IDENTITY_DIGITS, sizeof identity);
        vb_host_map_append(hosts, vb_host_number(&met, identity));
    }
    vb_map_clear(&met);
    return rank == vb_boot.size;
}

static bool put_map(struct vb_host_map *hosts)
{
    vb_host_map_compress(hosts);
    char *map = vb_host_map_text(hosts), piece[VALUE_LENGTH + 1];
    bool good = true;
    for (size_t at = 0, length = strlen(map); good && at < length; at += VALUE_LENGTH) {
        snprintf(piece, sizeof piece, "%.*s", VALUE_LENGTH, map + at);
        good = put("map", (int)(at / VALUE_LENGTH), piece);
    }
    free(map);
    return good;
}

static bool get_map(struct vb_host_map *hosts)
{
    struct vb_bytes map = {0};
    char piece[PMI2_MAX_VALLEN];
    bool is_whole = false;
    for (int number = 0; !is_whole && get("map", number, piece); number++) {
        vb_bytes_print(&map, "%s", piece);
        is_whole = strstr(vb_bytes_text(&map), "))");
    }
    bool good = is_whole && (vb_host_map_parse(hosts, vb_bytes_text(&map), vb_boot.size) ||
                             vb_fail(false, GARBLED, "the map of hosts"));
    vb_bytes_free(&map);
    return good;
}

static bool exchange_hosts(struct vb_host_map *hosts)
{
    if (!put_identity() || !fence())
        return false;
    if ((vb_boot.rank % GROUP == 0 && !put_group()) || !fence())
        return false;
    if (vb_boot.rank == 0)
        return get_groups(hosts) && put_map(hosts) && fence();
    return fence() && get_map(hosts);
}

// Flux leaves a long map out. Slurm sends it, and its libpmi2 reads all of it and then fails, which
// does the connection no harm; one of just PMI2_MAX_VALLEN characters loses its last. The map is
// the job's, so all ranks find the same.
static bool map_hosts(struct vb_host_map *hosts)
{
    char map[PMI2_MAX_VALLEN] = "";
    return (get_attribute("PMI_process_mapping", map) &&
            vb_host_map_parse(hosts, map, vb_boot.size)) ||
           exchange_hosts(hosts);
}

static bool publish(const char *address)
{
    return put(ADDRESS_KEY, vb_boot.rank, address);
}

// libpmi2 can only wait for an answer, so this one request is made here. It holds nothing between
// calls. A message is its length in six characters, then fields that each end with a semicolon.
enum { LENGTH_DIGITS = 6 };

// Slurm's libpmi2 has this. Flux substitutes one that has not, and that speaks another protocol:
// there the library must ask, and we wait.
#pragma weak PMIX_Ring

static void take_answer(struct vb_watch *watch);

static struct vb_watch answer_watch = {.ready = take_answer};
static int asked_rank = -1;

static bool ask_and_wait(int rank)
{
    char address[PMI2_MAX_VALLEN];
    if (!get(ADDRESS_KEY, rank, address))
        return false;
    vb_directory_answer(rank, address, NULL);
    return true;
}

static bool ask(int rank)
{
    if (!PMIX_Ring)
        return ask_and_wait(rank);
    char *fields = vb_format("cmd=kvs-get;jobid=%s;srcid=%d;key=%s;", job_name, PMI2_ID_NULL,
                             key_of(ADDRESS_KEY, rank).text);
    char *message = vb_format("%-*zu%s", LENGTH_DIGITS, strlen(fields), fields);
    bool is_sent = !is_finalized && send(connection, message, strlen(message), MSG_NOSIGNAL) > 0;
    free(fields);
    free(message);
    if (is_sent) {
        asked_rank = rank;
        answer_watch.fd = connection;
        vb_watch_add(&answer_watch);
    }
    return succeeded(is_sent ? PMI2_SUCCESS : PMI2_FAIL, "take a request");
}

static void take_answer(struct vb_watch *watch)
{
    static char message[2 * PMI2_MAX_VALLEN];
    static size_t held;
    if (asked_rank < 0)
        return;
    ssize_t size = recv(connection, message + held, sizeof message - 1 - held, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    held += (size_t)vb_max(size, 0);
    message[held] = '\0';
    bool is_whole = held >= LENGTH_DIGITS + strtoul(message, NULL, 10);
    if (size > 0 && !is_whole)
        return;
    held = 0;
    char *value = is_whole && strstr(message, ";found=TRUE;") ? strstr(message, ";value=") : NULL;
    if (value) {
        value += strlen(";value=");
        value[strcspn(value, ";")] = '\0';
    }
    int rank = asked_rank;
    asked_rank = -1;
    vb_watch_remove(watch);
    vb_directory_answer(rank, value,
                        "the launcher did not give a peer's address. It may have ended the job.");
}

static void collect(int milliseconds)
{
    if (asked_rank >= 0 &&
        poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, milliseconds) > 0)
        take_answer(&answer_watch);
}

// Hydra 4 takes an abort for an error of its own, and ends the job anyway when a rank just exits.
// libpmi2 ends by calling exit() with its first argument, which also means "the whole job".
static void abort_job(int exit_code)
{
    if (!is_hydra())
        PMI2_Abort(exit_code ? exit_code : 256, "Verbatim ends the job");
}

// PMI-2 cannot be started again, so it is kept for later sessions. But Hydra ends the job if a
// process leaves without finalising it.
static void detach(bool is_exiting)
{
    if (is_finalized || !(is_exiting || is_hydra()))
        return;
    is_finalized = true;
    if (is_exiting)
        signal(SIGPIPE, SIG_IGN);
    PMI2_Finalize();
}

const struct vb_launcher vb_pmi2_launcher = {.start = start,
                                             .map_hosts = map_hosts,
                                             .publish = publish,
                                             .fence = fence,
                                             .ask = ask,
                                             .collect = collect,
                                             .abort = abort_job,
                                             .detach = detach};
