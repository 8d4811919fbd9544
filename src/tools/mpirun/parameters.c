#include "tools/mpirun/parameters.h"
#include "tools/mpirun/words.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>

const char *parameter_option(const char *name)
{
    static const char *const options[][2] = {
        {"rmaps_base_mapping_policy rmaps_default_mapping_policy", "map-by"},
        {"rmaps_base_ranking_policy rmaps_default_ranking_policy", "rank-by"},
        {"hwloc_base_binding_policy hwloc_default_binding_policy", "bind-to"},
        {"rmaps_rank_file_path orte_rankfile", "rankfile"},
        {"hwloc_base_cpu_list hwloc_base_cpu_set hwloc_default_cpu_list", "cpu-list"},
        {"hwloc_base_use_hwthreads_as_cpus", "use-hwthread-cpus"},
        {"hwloc_base_report_bindings", "report-bindings"},
        {"rmaps_base_display_map", "report-bindings"},
        {"rmaps_base_oversubscribe", "oversubscribe"},
        {"rmaps_base_no_oversubscribe", "nooversubscribe"},
        {"rmaps_base_no_schedule_local", "nolocal"}};
    for (size_t index = 0; index < VB_LENGTH(options); index++)
        if (is_word(name, options[index][0]))
            return options[index][1];
    return NULL;
}

bool parameter_is_off(const char *value)
{
    return is_word(value, "0 false no off disable");
}

// Spawned jobs are never bound, so whether they inherit a mapping changes nothing.
bool parameter_places(const char *name, const char *value)
{
    if (strstr(name, "_verbose") || strstr(name, "_display") || strstr(name, "_inherit") ||
        !*value || parameter_is_off(value))
        return false;
    return after_prefix(name, "rmaps") || after_prefix(name, "hwloc_base_bind") ||
           is_word(name, "hwloc_base_slot_list mpi_paffinity_alone opal_paffinity_alone "
                         "orte_default_hostfile prte_default_hostfile orte_default_dash_host "
                         "prte_default_dash_host orte_set_default_slots prte_set_default_slots");
}

char *parameter_in_variable(const char *variable)
{
    const char *name = after_prefix(variable, "OMPI_MCA_") ?: after_prefix(variable, "PRTE_MCA_");
    return name && strchr(name, '=') ? vb_format("%.*s", (int)strcspn(name, "="), name) : NULL;
}

static bool is_ignored(const char *variable, bool is_read)
{
    size_t length = strcspn(variable, "=");
    const char *parameter = parameter_in_variable(variable);
    const char *value = variable + length + (variable[length] == '=');
    if (parameter)
        return parameter_places(parameter, value) && !(is_read && parameter_option(parameter)) &&
               !strstr(parameter, "oversubscribe");
    if (is_among(variable, length, "I_MPI_PIN MV2_ENABLE_AFFINITY MVP_ENABLE_AFFINITY"))
        return parameter_is_off(value);
    return *value && is_among(variable, length,
                              "I_MPI_PIN_DOMAIN I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_ORDER "
                              "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST I_MPI_PIN_CELL I_MPI_PERHOST "
                              "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE HYDRA_BINDING HYDRA_MAPPING "
                              "MV2_CPU_MAPPING MVP_CPU_MAPPING");
}

void parameters_warn(char *const *variables, bool are_read)
{
    for (; variables && *variables; variables++)
        if (is_ignored(*variables, are_read))
            fprintf(stderr,
                    "mpirun: %.*s has no effect here. Unset it, and place the ranks with "
                    "--hostfile, -ppn, --map-by or --bind-to.\n",
                    (int)strcspn(*variables, "="), *variables);
}
