// The hosts in use, by name.
#include "boot/common.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/scheduler.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

struct host **hosts;
int host_count;

static struct vb_map hosts_by_name;
static struct host *local_host;

static struct host *add_host(const char *name)
{
    struct host *host = VB_NEW(struct host);
    *host = (struct host){.name = vb_format("%s", name), .number = host_count};
    hosts = vb_realloc(hosts, (size_t)host_count + 1, sizeof(struct host *));
    return hosts[host_count++] = host;
}

struct host *hosts_add_local(void)
{
    local_host = add_host(scheduler_host_name() ?: vb_host_name());
    local_host->state = HOST_IN_TREE;
    return local_host;
}

struct host *host_named(const char *name)
{
    char *folded = host_key(name);
    struct vb_key key = {strlen(folded), vb_hash_text(folded)};
    free(folded);
    struct host *host = vb_map_get(&hosts_by_name, key);
    if (host && host->state != HOST_GONE)
        return host;
    bool is_local = strcasecmp(name, local_host->name) == 0 || vb_is_this_host(name);
    host = is_local && local_host->state != HOST_GONE ? local_host : add_host(name);
    vb_map_put(&hosts_by_name, key, host);
    return host;
}

void hosts_hurry(void)
{
    struct vb_bytes message = branches_begin(TO_HURRY, EVERY);
    branches_send(&message);
}
