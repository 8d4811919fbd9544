#include "tools/mpirun/flux.h"
#include "tools/mpirun/plan.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCAL_URI "local://"

static char **brokers; // Their hosts, by rank.
static int broker_count;

// A job that was submitted from within an instance to another scheduler inherits the variable.
bool flux_is_present(void)
{
    const char *uri = getenv("FLUX_URI");
    return uri && *uri &&
           (strncmp(uri, LOCAL_URI, strlen(LOCAL_URI)) != 0 ||
            access(uri + strlen(LOCAL_URI), F_OK) == 0);
}

bool flux_is_allocation(void)
{
    return !getenv("FLUX_JOB_ID");
}

// The first line that the command prints, for the caller to free. NULL with vb_failure().
static char *ask(const char *command)
{
    FILE *answer = popen(command, "re");
    char *line = NULL;
    bool has_line = answer && getline(&line, &(size_t){0}, answer) > 1;
    if (answer)
        pclose(answer);
    if (has_line)
        return line;
    free(line);
    return vb_fail(NULL,
                   "FLUX_URI is set, but \"%s\" gives no answer. Put Flux 0.60 or later on PATH, "
                   "or unset FLUX_URI",
                   command);
}

static bool find_brokers(void)
{
    if (brokers)
        return true;
    char *names = ask("flux hostlist --expand instance"), *rest;
    for (char *name = names ? strtok_r(names, " \n", &rest) : NULL; name;
         name = strtok_r(NULL, " \n", &rest), broker_count++)
        append_text(&brokers, vb_format("%s", name));
    free(names);
    return brokers;
}

int flux_number(const char *host)
{
    for (int rank = 0; find_brokers() && rank < broker_count; rank++)
        if (strcasecmp(brokers[rank], host) == 0)
            return rank;
    return -1;
}

// Takes the next range of "3" or "[0-2,5]" off `text`.
static bool take_range(const char **text, int *first, int *last)
{
    int end = 0;
    *text += **text == '[' || **text == ',';
    if (sscanf(*text, "%9d%n", first, &end) != 1 || *first < 0)
        return false;
    *last = *first;
    sscanf(*text, "%*d-%9d%n", last, &end);
    *text += end;
    return *last >= *first;
}

// From "rank[0-1,3]/core[0-3],gpu0".
static bool count_cores(const char *group, int *cores)
{
    const char *ranks = strstr(group, "rank"), *set = strstr(group, "core");
    if (!ranks || !set)
        return ranks;
    int count = 0, first, last;
    for (set += strlen("core"); take_range(&set, &first, &last);)
        count += last - first + 1;
    for (ranks += strlen("rank"); take_range(&ranks, &first, &last);) {
        if (last >= broker_count)
            return false;
        while (first <= last)
            cores[first++] = count;
    }
    return count && ranks[*ranks == ']'] == '/';
}

static bool add_hosts(struct host_list *list, char *resources)
{
    int *cores = vb_alloc_zeroed((size_t)broker_count, sizeof *cores);
    bool good = true;
    for (char *rest, *group = strtok_r(resources, " \n", &rest); good && group;
         group = strtok_r(NULL, " \n", &rest))
        good =
            count_cores(group, cores) ||
            vb_fail(false, "Flux's \"%.80s\" is not understood. Name the hosts with --host", group);
    for (int rank = 0; good && rank < broker_count; rank++) {
        char *entry = vb_format("%s:%d", brokers[rank], cores[rank]);
        good = !cores[rank] || host_list_parse(list, entry);
        free(entry);
    }
    free(cores);
    return good;
}

bool flux_find_hosts(struct host_list *list)
{
    if (!flux_is_allocation())
        return true;
    char *owner = ask("flux getattr security.owner");
    bool good = owner, is_ours = owner && strtoul(owner, NULL, 10) == getuid();
    free(owner);
    if (!is_ours) // The system's instance has the whole cluster.
        return good;
    char *resources =
        find_brokers() ? ask("flux resource list --states=up --no-header --format={rlist}") : NULL;
    good = resources && add_hosts(list, resources);
    free(resources);
    return good;
}
