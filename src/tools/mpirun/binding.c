// Which processors each rank may use. Only those that the agent may use are given out.
#include "tools/mpirun/agent.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <string.h>
#include <unistd.h>

int binding_count_processors(void)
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
    if (failed)
        return NULL;
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(topology) != 0) {
        hwloc_topology_destroy(topology);
        return NULL;
    }
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, own, HWLOC_CPUBIND_PROCESS) == 0)
        hwloc_topology_restrict(topology, own, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(own);
    return topology;
}

static hwloc_obj_type_t type_named(const char *name)
{
    hwloc_obj_type_t type = HWLOC_OBJ_MACHINE;
    hwloc_type_sscanf(name, &type, NULL, 0);
    return type;
}

int binding_count_objects(const char *type)
{
    hwloc_topology_t topology = load_topology();
    int count = topology ? hwloc_get_nbobjs_by_type(topology, type_named(type)) : 0;
    if (topology)
        hwloc_topology_destroy(topology);
    return (int)vb_max(count, 1);
}

// The default: equal shares, which suit a rank with threads as well as one without.
static void share_out(hwloc_topology_t topology, int count, hwloc_bitmap_t *sets)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    if ((int)hwloc_get_nbobjs_by_depth(topology, depth) < count)
        depth = hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    hwloc_obj_t root = hwloc_get_root_obj(topology);
    hwloc_distrib(topology, &root, 1, sets, (unsigned)count, depth, 0);
}

// Adds the `index`th object of a type that overlaps `within`, counting round and round.
static void add_object(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t within,
                       int index, hwloc_bitmap_t set)
{
    int count = 0;
    hwloc_obj_t object = NULL;
    while ((object =
                hwloc_get_next_obj_covering_cpuset_by_type(topology, within->cpuset, type, object)))
        count++;
    for (int step = 0; count && step <= index % count; step++)
        object = hwloc_get_next_obj_covering_cpuset_by_type(topology, within->cpuset, type, object);
    if (object)
        hwloc_bitmap_or(set, set, object->cpuset);
}

static bool follow_options(hwloc_topology_t topology, const struct binding *binding, int count,
                           hwloc_bitmap_t *sets)
{
    const char *bind_to = *binding->bind_to ? binding->bind_to
                          : binding->width  ? "core"
                                            : binding->map_by;
    hwloc_obj_type_t unit = type_named(bind_to), home = type_named(binding->map_by);
    if (binding->width > 1 && hwloc_compare_types(home, unit) >= 0)
        home = HWLOC_OBJ_MACHINE; // Several cores do not fit in one.
    int homes = hwloc_get_nbobjs_by_type(topology, home);
    if (homes <= 0 || hwloc_get_nbobjs_by_type(topology, unit) <= 0)
        return vb_fail(false, "this host has no %s. Choose another --bind-to or --map-by",
                       homes <= 0 ? binding->map_by : bind_to);
    int width = (int)vb_max(binding->width, 1), run = (int)vb_max(binding->per_object, 1);
    for (int index = 0; index < count; index++) {
        hwloc_obj_t within = hwloc_get_obj_by_type(topology, home, index / run % homes);
        int turn = index / run / homes * run + index % run;
        sets[index] = hwloc_bitmap_alloc();
        for (int part = 0; part < width; part++)
            add_object(topology, unit, within, turn * width + part, sets[index]);
    }
    return true;
}

static bool is_default(const struct binding *binding)
{
    return !*binding->bind_to && !*binding->map_by && !binding->width;
}

static bool is_unbound(const struct plan *plan)
{
    if (!is_default(&plan->binding))
        return strcmp(plan->binding.bind_to, "none") == 0;
    // hwloc may be told to describe another machine, and then it must be asked.
    bool is_crowded = plan->rank_count > binding_count_processors() && !getenv("HWLOC_SYNTHETIC");
    return plan->rank_count == 1 || is_crowded;
}

static char *describe(const struct plan *plan, int index, hwloc_const_bitmap_t set)
{
    char list[256] = "";
    if (set)
        hwloc_bitmap_list_snprintf(list, sizeof list, set);
    return vb_format("mpirun: rank %d on %s is %s%s\n", plan->ranks[index].rank, plan->host_name,
                     set ? "bound to processors " : "not bound", list);
}

bool binding_choose(const struct plan *plan, struct place *places)
{
    hwloc_bitmap_t *sets = vb_alloc_zeroed((size_t)plan->rank_count, sizeof(hwloc_bitmap_t));
    hwloc_topology_t topology = is_unbound(plan) ? NULL : load_topology();
    bool good = true;
    if (topology && is_default(&plan->binding))
        share_out(topology, plan->rank_count, sets);
    else if (topology)
        good = follow_options(topology, &plan->binding, plan->rank_count, sets);
    for (int index = 0; good && index < plan->rank_count; index++) {
        cpu_set_t *processors = &places[index].processors;
        if (sets[index] && hwloc_topology_is_thissystem(topology))
            hwloc_cpuset_to_glibc_sched_affinity(topology, sets[index], processors,
                                                 sizeof *processors);
        if (plan->binding.report)
            places[index].text = describe(plan, index, sets[index]);
        hwloc_bitmap_free(sets[index]);
    }
    if (topology)
        hwloc_topology_destroy(topology);
    free(sets);
    return good;
}
