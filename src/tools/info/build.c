// How this copy was built, and what it has loaded.
#include "config.h"
#include "configured.h"
#include "tools/info/info.h"
#include "util/installation.h"
#include "util/memory.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef HAVE_PMIX
#define HAS_PMIX "yes"
#else
#define HAS_PMIX "no"
#endif

// libibverbs has the version 1.ABI.RELEASE, where the release is rdma-core's.
static char *release_in(const char *version)
{
    int start = 0;
    sscanf(version, "%*[0-9].%*[0-9].%n", &start);
    return vb_format("%s", start ? version + start : "unknown");
}

static char *rdma_core_text(void)
{
    Dl_info info;
    void *symbol = dlsym(RTLD_DEFAULT, "ibv_get_device_list");
    char *path = symbol && dladdr(symbol, &info) ? realpath(info.dli_fname, NULL) : NULL;
    const char *suffix = path ? strstr(path, "libibverbs.so.") : NULL;
    char *built = release_in(CONFIGURED_VERBS);
    char *loaded = release_in(suffix ? suffix + strlen("libibverbs.so.") : "");
    char *text = vb_format("built with %s, running with %s (%s)", built, loaded, path ? path : "?");
    free(path);
    free(built);
    free(loaded);
    return text;
}

static char *prefix_text(void)
{
    char *prefix = vb_installation_prefix();
    bool is_moved = strcmp(prefix, CONFIGURED_PREFIX) != 0;
    char *text = vb_format(is_moved ? "%s (configured for %s)" : "%s", prefix, CONFIGURED_PREFIX);
    free(prefix);
    return text;
}

const struct build_fact *build_fact_at(size_t index)
{
    enum { PREFIX = 1, RDMA_CORE };
    static struct build_fact facts[] = {
        {"version", PACKAGE_VERSION},
        [PREFIX] = {"prefix", NULL},
        [RDMA_CORE] = {"rdma-core", NULL},
        {"compiler", CONFIGURED_COMPILER},
        {"CFLAGS", CONFIGURED_CFLAGS},
        {"configure flags", sizeof CONFIGURED_FLAGS > 1 ? CONFIGURED_FLAGS : "none"},
        {"Fortran", CONFIGURED_FORTRAN},
        {"MPICH ABI", CONFIGURED_MPICH_ABI},
        {"Open MPI ABI", CONFIGURED_OPENMPI_ABI},
        {"PMIx headers", HAS_PMIX},
    };
    if (!facts[PREFIX].value) {
        facts[PREFIX].value = prefix_text();
        facts[RDMA_CORE].value = rdma_core_text();
    }
    return index < VB_LENGTH(facts) ? &facts[index] : NULL;
}
