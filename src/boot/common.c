#include "boot/common.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/secret.h"
#include "util/setting.h"
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>

int64_t vb_launch_timeout = 60 * VB_SECOND;
VB_SETTING(vb_launch_timeout, "LAUNCH_TIMEOUT", VB_DURATION, .min = VB_MILLISECOND,
           .help = "How long MPI_Init waits for a launcher's first answer, and mpirun for a host "
                   "that is silent.");

int64_t vb_launch_fanout = 32;
VB_SETTING(vb_launch_fanout, "LAUNCH_FANOUT", VB_INTEGER, .min = 0, .max = 65536,
           .help = "How many hosts mpirun starts itself, and each of those in turn. With 0, and "
                   "under --with-ft unless this is set, mpirun starts them all.");

int64_t vb_launch_grace = 300 * VB_SECOND;
VB_SETTING(vb_launch_grace, "LAUNCH_GRACE", VB_DURATION,
           .help = "How long ranks may take to end after a SIGTERM to mpirun, as to write a "
                   "checkpoint. Then they are killed.");

int64_t vb_stopwatch_read(struct vb_stopwatch *watch)
{
    int64_t now = vb_now();
    if (watch->read_at)
        watch->elapsed += vb_min(now - watch->read_at, VB_SECOND);
    watch->read_at = now;
    return watch->elapsed;
}

uint64_t vb_hash_text(const char *text)
{
    uint64_t hash = 0;
    for (; *text; text++) {
        hash = (hash ^ (uint8_t)*text) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash;
}

uint64_t vb_hash_bytes(const void *bytes, size_t size)
{
    return vb_siphash((struct vb_secret){{0}}, bytes, size);
}

uint64_t vb_random_word(void)
{
    return vb_secret_new().words[0];
}

static bool is_own_address(const char *name)
{
    struct ifaddrs *interfaces;
    if (name[strspn(name, "0123456789abcdef.:")] || getifaddrs(&interfaces) != 0)
        return false;
    bool found = false;
    for (struct ifaddrs *next = interfaces; next && !found; next = next->ifa_next) {
        char text[NI_MAXHOST];
        found = next->ifa_addr &&
                getnameinfo(next->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                            NI_NUMERICHOST) == 0 &&
                strcmp(text, name) == 0;
    }
    freeifaddrs(interfaces);
    return found;
}

// With or without our domain.
static bool is_own_name(const char *name)
{
    const char *own = vb_host_name();
    return strcasecmp(own, name) == 0 ||
           (strlen(name) == strcspn(own, ".") && strncasecmp(own, name, strlen(name)) == 0);
}

bool vb_is_this_host(const char *name)
{
    return strcasecmp(name, "localhost") == 0 || is_own_name(name) || is_own_address(name);
}
