// Sets vb_boot.oversubscribed. Ranks lack processors if they outnumber the cpuset's, or if more of
// them have the same affinity than it has processors. Neither a rank's own affinity nor its
// parent's tells that, and to fetch every neighbour's would cost the launcher a request for each
// pair.
//
// So each rank claims one of its affinity's processors, and one that finds none left raises a flag.
// Claims and the flag are names of sockets in the abstract namespace: the kernel gives a name only
// once, and it goes with its process. Nothing is sent to them.
#include "boot/boot.h"
#include "boot/host_sockets.h"
#include "boot/launcher.h"
#include "util/clock.h"
#include "util/watch.h"
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_PAUSE (10 * VB_MILLISECOND)

static int claim = -1, probe = -1;
static bool has_neighbours;

// The flag has the name of affinity 0.
static struct sockaddr_un name_of(uint64_t affinity, int processor)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1,
             "verbatim-processor-%" PRIx64 "-%" PRIx64 "-%d", vb_boot.job, affinity, processor);
    return name;
}

static bool is_taken_by_another(struct sockaddr_un name)
{
    return bind(claim, (struct sockaddr *)&name, sizeof name) != 0 && errno == EADDRINUSE;
}

static bool are_all_taken(const cpu_set_t *own)
{
    uint64_t affinity = vb_hash_bytes(own, sizeof *own);
    int count = CPU_COUNT(own);
    for (int tried = 0; tried < count; tried++)
        if (!is_taken_by_another(name_of(affinity, (vb_boot.local_rank + tried) % count)))
            return false;
    return true;
}

// The kernel cuts an affinity down to the cpuset, wherever the cgroups are mounted.
static int processors_in_cpuset(const cpu_set_t *own)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    if (sched_setaffinity(0, sizeof all, &all) != 0)
        return CPU_SETSIZE;
    sched_getaffinity(0, sizeof all, &all);
    sched_setaffinity(0, sizeof *own, own);
    return CPU_COUNT(&all);
}

void vb_oversubscription_begin(void)
{
    cpu_set_t own;
    has_neighbours = vb_boot.local_size > 1;
    claim = vb_host_socket(VB_SOCKET_CLAIM);
    if (vb_boot.oversubscribed || sched_getaffinity(0, sizeof own, &own) != 0 ||
        CPU_COUNT(&own) >= vb_boot.local_size)
        return;
    vb_boot.oversubscribed = vb_boot.local_size > processors_in_cpuset(&own) || are_all_taken(&own);
    // Whoever raises the flag keeps it up, since the others look at their own pace.
    if (vb_boot.oversubscribed && !is_taken_by_another(name_of(0, 0)))
        claim = -1;
}

static void look_for_flag(void)
{
    struct sockaddr_un flag = name_of(0, 0);
    if (probe < 0)
        probe = vb_host_socket(VB_SOCKET_FLAG);
    vb_boot.oversubscribed |= connect(probe, (struct sockaddr *)&flag, sizeof flag) == 0;
}

// A neighbour may start at any time, and is noticed before twice that time has passed.
static void look_again(struct vb_timer *timer)
{
    static int64_t pause = FIRST_PAUSE;
    look_for_flag();
    if (!vb_boot.oversubscribed)
        vb_timer_set(timer, pause *= 2);
}

static struct vb_timer next_look = {.expired = look_again};

void vb_oversubscription_watch(void)
{
    if (has_neighbours)
        look_again(&next_look);
}

void vb_oversubscription_end(void)
{
    vb_timer_cancel(&next_look);
    look_for_flag();
    if (claim >= 0)
        close(claim);
    if (probe >= 0)
        close(probe);
    claim = probe = -1;
}
