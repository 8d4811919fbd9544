#include "tools/mpirun/machine.h"
#include "boot/common.h"
#include "tools/mpirun/loop.h"
#include "util/map.h"
#include "util/memory.h"
#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

const char *const level_names[LEVEL_COUNT] = {"node",    "socket",  "numa", "l3cache",
                                              "l2cache", "l1cache", "core", "hwthread"};

struct span machine_first_object(const struct machine *machine, enum level level,
                                 struct span within)
{
    for (int at = within.first; at < within.end; at++)
        if (machine->processors[at].ends[level])
            return (struct span){at, (int)vb_min(machine->processors[at].ends[level], within.end)};
    return (struct span){0};
}

int machine_count(const struct machine *machine, enum level level, struct span within)
{
    int count = 0;
    EACH_OBJECT (object, machine, level, within)
        count++;
    return count;
}

struct span machine_object(const struct machine *machine, enum level level, struct span within,
                           int index)
{
    EACH_OBJECT (object, machine, level, within)
        if (index-- == 0)
            return object;
    return (struct span){0};
}

bool machine_own_is_real(void)
{
    return !(getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE")) ||
           strcmp(getenv("HWLOC_THISSYSTEM") ?: "0", "0") != 0;
}

int machine_own_processors(void)
{
    cpu_set_t own;
    return sched_getaffinity(0, sizeof own, &own) == 0 ? CPU_COUNT(&own)
                                                       : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

// Most of a short job's time would go here: plug-ins and the x86 probe add nothing that we use.
static hwloc_topology_t load_topology(void)
{
    hwloc_topology_t topology;
    bool has_path = getenv("HWLOC_PLUGINS_PATH");
    setenv("HWLOC_PLUGINS_PATH", "", false);
    int failed = hwloc_topology_init(&topology);
    if (!has_path)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (!failed)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (failed || hwloc_topology_load(topology) != 0)
        quit(1, "hwloc cannot describe this host: %s. Give -n and \"--bind-to none\".",
             strerror(errno));
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, own, HWLOC_CPUBIND_PROCESS) == 0)
        hwloc_topology_restrict(topology, own, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(own);
    return topology;
}

// NUMA nodes hang beside the tree, and a processor may have several: the nearest ones count as one.
static hwloc_obj_t object_around(hwloc_obj_t processor, enum level level)
{
    static const hwloc_obj_type_t types[LEVEL_COUNT] = {
        HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
        HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};
    for (hwloc_obj_t object = processor; object; object = object->parent)
        if (level == LEVEL_NUMA ? object->memory_arity > 0 : object->type == types[level])
            return object;
    return level == LEVEL_CORE ? processor : NULL;
}

const struct machine *machine_own(void)
{
    static struct machine own;
    if (own.count)
        return &own;
    hwloc_topology_t topology = load_topology();
    own.count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    own.processors = vb_alloc_zeroed((size_t)own.count, sizeof *own.processors);
    for (int at = own.count - 1; at >= 0; at--) {
        hwloc_obj_t processor = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, (unsigned)at);
        hwloc_obj_t next = processor->next_cousin;
        own.processors[at].number = (int)processor->os_index;
        for (enum level level = 0; level < LEVEL_COUNT; level++) {
            hwloc_obj_t object = object_around(processor, level);
            if (object)
                own.processors[at].ends[level] = next && object_around(next, level) == object
                                                     ? own.processors[at + 1].ends[level]
                                                     : at + 1;
        }
    }
    hwloc_topology_destroy(topology);
    return &own;
}

void machine_put(struct vb_bytes *message, const struct machine *machine)
{
    vb_wire_put(message, machine->count);
    for (int at = 0; at < machine->count; at++) {
        vb_wire_put(message, machine->processors[at].number);
        for (enum level level = 0; level < LEVEL_COUNT; level++)
            vb_wire_put(message, machine->processors[at].ends[level]);
    }
}

const struct machine *machine_get(struct vb_reader *message)
{
    static struct vb_map known;
    struct vb_key key =
        vb_key(vb_hash_bytes(message->next, (size_t)(message->end - message->next)));
    if (vb_map_get(&known, key))
        return vb_map_get(&known, key);
    struct machine machine = {.count = vb_wire_get_below(message, message->end - message->next)};
    machine.processors = vb_alloc_zeroed((size_t)machine.count, sizeof *machine.processors);
    for (int at = 0; at < machine.count; at++) {
        machine.processors[at].number = vb_wire_get_below(message, INT_MAX);
        for (enum level level = 0; level < LEVEL_COUNT; level++) {
            int end = vb_wire_get_below(message, machine.count + 1);
            message->bad |= end && end <= at;
            machine.processors[at].ends[level] = end;
        }
    }
    if (message->bad || !machine.count) {
        free(machine.processors);
        return NULL;
    }
    vb_map_put(&known, key, vb_duplicate(&machine, sizeof machine));
    return vb_map_get(&known, key);
}
