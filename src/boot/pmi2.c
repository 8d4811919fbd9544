// PMI-2, as our mpirun, srun --mpi=pmi2 and Hydra serve it.
#include "boot/pmi2.h"
#include "boot/boot.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/message.h"
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define CARD_DIGITS (2 * sizeof(struct vb_peer_address))
_Static_assert(CARD_DIGITS < PMI2_MAX_VALLEN, "a card is one PMI value");

static const char digits[] = "0123456789abcdef";
static char job_name[256];
static bool is_finalized;

static bool is_hydra(void)
{
    return strncmp(job_name, "kvs_", 4) == 0;
}

static bool succeeded(int result, const char *what)
{
    vb_launcher_requests++;
    return result == PMI2_SUCCESS ||
           vb_fail(false, "the launcher did not %s (PMI-2 error %d). It may have ended the job.",
                   what, result);
}

static void limit_waits(int fd, int64_t nanoseconds)
{
    struct timeval limit = {nanoseconds / VB_SECOND, nanoseconds % VB_SECOND / VB_MICROSECOND};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

// Some launchers never answer. Ours does, unless it is stopped. Each signal would make libpmi2
// start its wait again.
static bool greet(int fd)
{
    int spawned;
    sigset_t mask = vb_block_signals();
    limit_waits(fd, vb_mpirun_is_open() ? 0 : vb_launch_timeout);
    int result = PMI2_Init(&spawned, &vb_boot.size, &vb_boot.rank, &vb_boot.app_number);
    limit_waits(fd, 0);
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

static bool start(void)
{
    int fd = vb_inherited_socket("PMI_FD");
    if (fd < 0)
        return false;
    char byte;
    if (recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
        return vb_fail(false, VB_SECOND_PROGRAM);
    if (!vb_mpirun_open() || !greet(fd))
        return false;
    if (vb_mpirun_is_open())
        return true;
    if (!succeeded(PMI2_Job_GetId(job_name, sizeof job_name), "name the job"))
        return false;
    vb_boot.job = vb_hash_text(job_name);
    vb_boot.needs_all_addresses = is_hydra();
    char universe[PMI2_MAX_VALLEN];
    if (get_attribute("universeSize", universe))
        vb_boot.universe_size = (int)strtol(universe, NULL, 10);
    return true;
}

// Flux leaves a long map out. Slurm sends it, and its libpmi2 reads all of it and then fails, which
// does the connection no harm; one of just PMI2_MAX_VALLEN characters loses its last. The map is
// the job's, so all ranks find the same.
static bool map_hosts(int *host_of_rank)
{
    if (vb_welcome.host_map)
        return vb_host_map_parse(vb_welcome.host_map, host_of_rank, vb_boot.size) ||
               vb_fail(false, "mpirun's map of hosts is unreadable. Use the mpirun installed with "
                              "the library.");
    char map[PMI2_MAX_VALLEN] = "";
    return (get_attribute("PMI_process_mapping", map) &&
            vb_host_map_parse(map, host_of_rank, vb_boot.size)) ||
           vb_pmi2_exchange_hosts(host_of_rank);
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

bool vb_pmi2_put(const char *name, int number, const char *value)
{
    return succeeded(PMI2_KVS_Put(key_of(name, number).text, value), "take this rank's address");
}

bool vb_pmi2_get(const char *name, int number, char value[PMI2_MAX_VALLEN])
{
    int length;
    return succeeded(PMI2_KVS_Get(job_name, PMI2_ID_NULL, key_of(name, number).text, value,
                                  PMI2_MAX_VALLEN, &length),
                     "give a peer's address");
}

// Hydra answers a fence at once, but denies having a key only when all ranks have come to it.
bool vb_pmi2_fence(void)
{
    if (!succeeded(PMI2_KVS_Fence(), "gather the ranks"))
        return false;
    if (is_hydra())
        vb_pmi2_get("absent", 0, (char[PMI2_MAX_VALLEN]){0});
    return true;
}

static bool publish(void)
{
    const uint8_t *bytes = (const uint8_t *)&vb_own_address;
    char value[CARD_DIGITS + 1] = "";
    for (size_t index = 0; index < sizeof vb_own_address; index++) {
        value[2 * index] = digits[bytes[index] / 16];
        value[2 * index + 1] = digits[bytes[index] % 16];
    }
    return vb_pmi2_put("card", vb_boot.rank, value) && vb_pmi2_fence();
}

static bool fetch(int rank, struct vb_peer_address *card)
{
    char value[PMI2_MAX_VALLEN] = "";
    if (!vb_pmi2_get("card", rank, value))
        return false;
    if (strspn(value, digits) != CARD_DIGITS || value[CARD_DIGITS])
        return vb_fail(false,
                       "rank %d's address is unreadable. Do all ranks use the same version "
                       "of Verbatim?",
                       rank);
    uint8_t *bytes = (uint8_t *)card;
    for (size_t index = 0; index < sizeof *card; index++)
        bytes[index] = (uint8_t)(16 * (strchr(digits, value[2 * index]) - digits) +
                                 (strchr(digits, value[2 * index + 1]) - digits));
    return true;
}

// Hydra 4 takes an abort for an error of its own, and ends the job anyway when a rank just exits.
// libpmi2 ends by calling exit() with its first argument, which also means "the whole job".
static void abort_job(int exit_code)
{
    if (!is_hydra())
        PMI2_Abort(exit_code ? exit_code : 256, "Verbatim ends the job");
}

// PMI-2 cannot be started again, so it is kept for later sessions. But Hydra ends the job if a
// process leaves without finalising it. Our mpirun knows from the line when a process may leave.
static void detach(bool is_exiting)
{
    if (is_finalized || vb_welcome.host_map || !(is_exiting || is_hydra()))
        return;
    is_finalized = true;
    if (is_exiting)
        signal(SIGPIPE, SIG_IGN);
    PMI2_Finalize();
}

static bool attach(void)
{
    return true;
}

const struct vb_launcher vb_pmi2_launcher = {start,     map_hosts, publish, fetch,
                                             abort_job, detach,    attach};
