// The hosts in use, by name.
#include "boot/common.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/scheduler.h"
#include "tools/mpirun/words.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <netdb.h>
#include <string.h>

struct host **hosts;
int host_count;

static struct vb_map hosts_by_name;
static struct host *local_host;
static const struct machine *last_machine;
static int unanswered;

static struct host *add_host(const char *name)
{
    struct host *host = VB_NEW(struct host);
    *host = (struct host){.name = vb_format("%s", name), .number = host_count, .use.order = -1};
    hosts = vb_realloc(hosts, (size_t)host_count + 1, sizeof(struct host *));
    return hosts[host_count++] = host;
}

struct host *hosts_add_local(void)
{
    local_host = add_host(scheduler_host_name() ?: vb_host_name());
    local_host->state = HOST_IN_TREE;
    return local_host;
}

// Our name with a domain added may as well be another network's host: only the resolver can tell.
static bool is_own_name_in_full(const char *name)
{
    const char *domain = after_prefix(name, vb_host_name());
    struct addrinfo *found;
    if (!domain || *domain != '.' || getaddrinfo(name, NULL, NULL, &found) != 0)
        return false;
    bool is_own = false;
    for (struct addrinfo *next = found; next && !is_own; next = next->ai_next) {
        char text[NI_MAXHOST];
        is_own = getnameinfo(next->ai_addr, next->ai_addrlen, text, sizeof text, NULL, 0,
                             NI_NUMERICHOST) == 0 &&
                 (after_prefix(text, "127.") || vb_is_this_host(text));
    }
    freeaddrinfo(found);
    return is_own;
}

struct host *host_named(const char *name)
{
    char *folded = host_key(name);
    struct vb_key key = {strlen(folded), vb_hash_text(folded)};
    free(folded);
    struct host *host = vb_map_get(&hosts_by_name, key);
    if (host && host->state != HOST_GONE)
        return host;
    bool is_local = strcasecmp(name, local_host->name) == 0 || vb_is_this_host(name) ||
                    is_own_name_in_full(name);
    host = is_local && local_host->state != HOST_GONE ? local_host : add_host(name);
    vb_map_put(&hosts_by_name, key, host);
    return host;
}

const struct machine *host_machine(struct host *host)
{
    if (host->number == LOCAL_HOST) {
        last_machine = last_machine ?: machine_own();
        return machine_own();
    }
    // A login node tells nothing of the others, so one is asked first.
    if (!host->is_surveyed && (last_machine || !unanswered)) {
        host->is_surveyed = true;
        host->state = HOST_WANTED;
        unanswered++;
    }
    return host->machine ?: last_machine ?: machine_own();
}

void host_take_machine(struct vb_reader *message)
{
    struct host *host = hosts[vb_wire_get_below(message, host_count)];
    const struct machine *machine = machine_get(message);
    if (machine && host->is_surveyed && !host->machine) {
        host->machine = last_machine = machine;
        unanswered--;
    }
}

bool hosts_are_surveyed(void)
{
    return !unanswered;
}

void hosts_hurry(void)
{
    struct vb_bytes message = branches_begin(TO_HURRY, EVERY);
    branches_send(&message);
}
