// verbatim-info --check: the first rank on each host exchanges messages with that on every other.
// It uses no collective, which one dead link would stop.
#include "tools/info/check.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "mpi.h"
#include "tools/info/info.h"
#include "tools/info/verdict.h"
#include "util/lock.h"
#include "util/memory.h"
#include <math.h>

enum { HELLO = 1, PROBE, LAST_PROBE, RESULTS };
enum { BIG = 1 << 20, MOST_TRIPS = 200, FEWEST_TRIPS = 3 };

#define SECONDS_PER_SIZE 0.05

static int own_host, host_count, *leaders;
static char **host_names, *buffer;
static struct link *own_links; // To each host.
static bool *is_dead;

static void find_leaders(void)
{
    host_count = vb_boot.host_count;
    own_host = vb_directory_host_index(vb_boot.rank);
    leaders = vb_alloc_zeroed((size_t)host_count, sizeof *leaders);
    for (int rank = vb_boot.size - 1; rank >= 0; rank--)
        leaders[vb_directory_host_index(rank)] = rank;
}

static void name_hosts(void)
{
    host_names = vb_alloc_zeroed((size_t)host_count, sizeof *host_names);
    vb_lock();
    for (int host = 0; host < host_count; host++) {
        const struct vb_card *card = vb_directory_card(leaders[host]);
        host_names[host] = vb_format("%s (rank %d)", card ? card->host_name : "?", leaders[host]);
    }
    vb_unlock();
}

// Says it at once, since the link to whoever prints the verdict may be the dead one.
static bool worked(int host, int result)
{
    if (result != MPI_SUCCESS && !is_dead[host]) {
        char cause[MPI_MAX_ERROR_STRING];
        MPI_Error_string(result, cause, &(int){0});
        printf("DEAD %s - %s: %s\n", host_names[own_host], host_names[host], cause);
        is_dead[host] = true;
    }
    return !is_dead[host];
}

// All at once, so that several dead links take no longer to find than one.
static void greet_all(void)
{
    MPI_Request(*requests)[2] = vb_alloc_zeroed((size_t)host_count, sizeof *requests);
    for (int host = 0; host < host_count; host++) {
        MPI_Request *pair = requests[host];
        pair[0] = pair[1] = MPI_REQUEST_NULL;
        worked(host, MPI_Irecv(NULL, 0, MPI_BYTE, leaders[host], HELLO, MPI_COMM_WORLD, &pair[0]));
        worked(host, MPI_Isend(NULL, 0, MPI_BYTE, leaders[host], HELLO, MPI_COMM_WORLD, &pair[1]));
    }
    for (int host = 0; host < host_count; host++)
        for (int index = 0; index < 2; index++)
            worked(host, MPI_Wait(&requests[host][index], MPI_STATUS_IGNORE));
    free(requests);
}

static bool put(int host, const void *bytes, int size, int tag)
{
    return !is_dead[host] &&
           worked(host, MPI_Send(bytes, size, MPI_BYTE, leaders[host], tag, MPI_COMM_WORLD));
}

static bool get(int host, void *bytes, int size, int tag, MPI_Status *status)
{
    return !is_dead[host] && worked(host, MPI_Recv(bytes, size, MPI_BYTE, leaders[host], tag,
                                                   MPI_COMM_WORLD, status));
}

// The best time one way.
static double time_trips(int host, int size)
{
    double best = INFINITY, deadline = MPI_Wtime() + SECONDS_PER_SIZE;
    for (int trip = 1, tag = PROBE; tag == PROBE; trip++) {
        double start = MPI_Wtime();
        if (trip == MOST_TRIPS || (trip >= FEWEST_TRIPS && start > deadline))
            tag = LAST_PROBE;
        if (!put(host, buffer, size, tag) || !get(host, buffer, size, tag, MPI_STATUS_IGNORE))
            break;
        best = fmin(best, (MPI_Wtime() - start) / 2);
    }
    return best;
}

static void echo_trips(int host, int size)
{
    MPI_Status status = {.MPI_TAG = PROBE};
    while (status.MPI_TAG == PROBE && get(host, buffer, size, MPI_ANY_TAG, &status))
        put(host, buffer, size, status.MPI_TAG);
}

// In round r, hosts a and b with a + b = r (modulo their number) meet, so all pairs work at once.
static void measure_all(void)
{
    for (int round = 0; round < host_count; round++) {
        int host = (round - own_host + host_count) % host_count;
        if (host > own_host) {
            double latency = time_trips(host, 8), bandwidth = BIG / time_trips(host, BIG);
            own_links[host] = (struct link){own_host, host, is_dead[host] ? 0 : latency, bandwidth};
        } else if (host < own_host) {
            echo_trips(host, 8);
            echo_trips(host, BIG);
            own_links[host] = (struct link){host, own_host, is_dead[host] ? 0 : NAN, 0};
        }
    }
}

// A link is measured by its lower host. If that one cannot report, the other may know it is dead.
static int gather_and_judge(double most_latency)
{
    struct link *links = vb_alloc_zeroed((size_t)host_count * host_count / 2, sizeof *links);
    int count = 0;
    for (int host = 0; host < host_count; host++) {
        if (host &&
            !get(host, own_links, host_count * (int)sizeof *links, RESULTS, MPI_STATUS_IGNORE))
            continue;
        for (int other = 0; other < host_count; other++)
            if (other > host || (other < host && is_dead[other] && own_links[other].latency == 0))
                links[count++] = own_links[other];
    }
    int bad = verdict_print(stdout, links, count, host_names, host_count, most_latency);
    free(links);
    return bad > 0;
}

static int lead_host(double most_latency)
{
    name_hosts();
    buffer = vb_alloc_zeroed(BIG, 1);
    own_links = vb_alloc_zeroed((size_t)host_count, sizeof *own_links);
    is_dead = vb_alloc_zeroed((size_t)host_count, sizeof *is_dead);
    greet_all();
    measure_all();
    if (own_host != 0) {
        put(0, own_links, host_count * (int)sizeof *own_links, RESULTS);
        return 0;
    }
    return gather_and_judge(most_latency);
}

int check_links(double most_latency)
{
    setenv("VERBATIM_IB_TIMEOUT", "10s", false);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    find_leaders();
    int code = 0;
    if (host_count == 1 && vb_boot.rank == 0) {
        puts("All ranks are on one host, so there is no link to test. Try \"mpirun --host A,B "
             "verbatim-info --check\".");
        code = 2;
    } else if (vb_boot.local_rank == 0) {
        code = lead_host(most_latency);
    }
    for (int host = 0; is_dead && host < host_count; host++) {
        if (is_dead[host] && own_host == 0) // No orderly end is possible over a dead link.
            MPI_Abort(MPI_COMM_WORLD, code);
    }
    MPI_Finalize();
    return code;
}

int check_fabric(const struct check_options *options)
{
    return check_links(options->most_latency > 0 ? options->most_latency : 50e-6);
}
