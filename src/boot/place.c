#include "boot/place.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <hwloc.h>
#include <hwloc/linux.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// In the firmware's units.
#define LOCAL_DISTANCE 10
#define UNKNOWN_DISTANCE 20

static int count_shared(hwloc_const_bitmap_t own, const char *folder, const char *file)
{
    char *path = vb_format("%s/%s", folder, file);
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    int count = -1;
    if (hwloc_linux_read_path_as_cpumask(path, cpus) == 0 && !hwloc_bitmap_iszero(cpus)) {
        hwloc_bitmap_and(cpus, cpus, own);
        count = hwloc_bitmap_weight(cpus);
    }
    hwloc_bitmap_free(cpus);
    free(path);
    return count;
}

// The sum over our processors, or 0 if unknown. A node's row has an entry for each online node.
static int sum_numa_distances(hwloc_const_bitmap_t own, const char *sysfs_path)
{
    char *nodes = vb_format("%s/subsystem/../../devices/system/node", sysfs_path);
    struct vb_sysfs_line row = vb_sysfs_read("%s/node%s/distance", nodes,
                                             vb_sysfs_read("%s/device/numa_node", sysfs_path).text);
    hwloc_bitmap_t online = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(online, vb_sysfs_read("%s/online", nodes).text);
    int sum = 0;
    char *entry = row.text;
    for (int node = -1; *entry && (node = hwloc_bitmap_next(online, node)) >= 0;) {
        char file[32];
        snprintf(file, sizeof file, "node%d/cpumap", node);
        sum += (int)(strtol(entry, &entry, 10) * vb_max(count_shared(own, nodes, file), 0));
    }
    hwloc_bitmap_free(online);
    free(nodes);
    return sum;
}

int vb_place_distance(const char *sysfs_path)
{
    cpu_set_t mask;
    if (sched_getaffinity(getpid(), sizeof mask, &mask) != 0)
        return UNKNOWN_DISTANCE;
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &mask))
            hwloc_bitmap_set(own, cpu);
    int count = CPU_COUNT(&mask), local = count_shared(own, sysfs_path, "device/local_cpus");
    int sum = local == count ? 0 : sum_numa_distances(own, sysfs_path);
    hwloc_bitmap_free(own);
    if (local == count)
        return 0;
    if (sum == 0 && local < 0)
        return UNKNOWN_DISTANCE;
    return (sum ? sum : local * LOCAL_DISTANCE + (count - local) * UNKNOWN_DISTANCE) / count;
}

// All of the host, so that ranks in different cgroups number its parts alike. NULL if unreadable.
static hwloc_topology_t topology(void)
{
    static hwloc_topology_t loaded;
    if (loaded || hwloc_topology_init(&loaded) != 0)
        return loaded;
    hwloc_topology_set_flags(loaded, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    // It would move this thread to each processor in turn.
    hwloc_topology_set_components(loaded, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(loaded) != 0) {
        hwloc_topology_destroy(loaded);
        loaded = NULL;
    }
    return loaded;
}

const char *vb_place_kind(int index)
{
    static const hwloc_obj_type_t types[] = {
        HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
        HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};
    for (size_t at = 0; topology() && at < VB_LENGTH(types); at++)
        if (hwloc_get_nbobjs_by_type(topology(), types[at]) > 0 && index-- == 0)
            return hwloc_obj_type_string(types[at]);
    return NULL;
}

int vb_place_index(const char *kind)
{
    static const char scheme[] = "hwloc://";
    if (strncmp(kind, scheme, strlen(scheme)) == 0)
        kind += strlen(scheme);
    hwloc_obj_type_t type;
    if (hwloc_type_sscanf(kind, &type, NULL, 0) != 0 || !topology())
        return -1;
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    hwloc_obj_t object = NULL;
    if (hwloc_linux_get_tid_cpubind(topology(), getpid(), own) == 0)
        do
            object = hwloc_get_next_obj_by_type(topology(), type, object);
        while (object && !(object->cpuset && hwloc_bitmap_isincluded(own, object->cpuset)));
    hwloc_bitmap_free(own);
    return object ? (int)object->logical_index : -1;
}
