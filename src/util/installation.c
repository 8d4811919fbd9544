#include "util/installation.h"
#include "configured.h"
#include "util/memory.h"
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static const struct vb_layout configured = {CONFIGURED_PREFIX, CONFIGURED_BINDIR, CONFIGURED_LIBDIR,
                                            CONFIGURED_SYSCONFDIR};

// What follows the prefix in a path, from its slash on, or NULL.
static const char *below(const char *prefix, const char *path)
{
    size_t length = strcmp(prefix, "/") == 0 ? 0 : strlen(prefix);
    return strncmp(prefix, path, length) == 0 && path[length] == '/' ? path + length : NULL;
}

static bool cut_ending(char *path, const char *ending)
{
    size_t length = strlen(path), cut = ending ? strlen(ending) : 0;
    if (!ending || cut > length || strcmp(path + length - cut, ending) != 0)
        return false;
    path[length - cut] = '\0';
    return true;
}

static bool leads_to(const char *path, const char *real_path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) && strcmp(resolved, real_path) == 0;
}

char *vb_layout_prefix(const struct vb_layout *layout, const char *folder)
{
    char *path = vb_format("%s", folder);
    if (!cut_ending(path, "/verbatim/mpich"))
        cut_ending(path, "/verbatim/openmpi");
    if (leads_to(layout->libdir, path) || leads_to(layout->bindir, path)) {
        free(path);
        return vb_format("%s", layout->prefix);
    }
    // A build tree has bin and lib, whatever the layout.
    if (!cut_ending(path, below(layout->prefix, layout->libdir)) &&
        !cut_ending(path, below(layout->prefix, layout->bindir)))
        cut_ending(path, strrchr(path, '/'));
    return path;
}

char *vb_layout_file(const struct vb_layout *layout, const char *prefix, const char *name)
{
    const char *folder = below(layout->prefix, layout->sysconfdir);
    if (!folder)
        return vb_format("%s/%s", layout->sysconfdir, name);
    bool is_system =
        strcmp(prefix, "/") == 0 || (!strcmp(prefix, "/usr") && !strcmp(folder, "/etc"));
    return vb_format("%s%s/%s", is_system ? "" : prefix, folder, name);
}

// Of the library or the command that holds this code, or NULL.
static char *own_path(void)
{
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr1(&configured, &info, (void **)&map, RTLD_DL_LINKMAP) || !*map->l_name)
        return realpath("/proc/self/exe", NULL);
    // The name may be relative to a working directory that the program has left.
    char origin[PATH_MAX];
    if (*map->l_name == '/' || dlinfo(map, RTLD_DI_ORIGIN, origin) != 0)
        return realpath(map->l_name, NULL);
    const char *slash = strrchr(map->l_name, '/');
    char *path = vb_format("%s/%s", origin, slash ? slash + 1 : map->l_name);
    char *real_path = realpath(path, NULL);
    free(path);
    return real_path;
}

char *vb_installation_prefix(void)
{
    char *path = own_path();
    char *prefix =
        path ? vb_layout_prefix(&configured, dirname(path)) : vb_format("%s", configured.prefix);
    free(path);
    return prefix;
}

char *vb_installation_file(const char *name)
{
    char *prefix = vb_installation_prefix(), *path = vb_layout_file(&configured, prefix, name);
    free(prefix);
    return path;
}

char *vb_installation_library_file(const char *name)
{
    char *prefix = vb_installation_prefix();
    const char *folder = below(configured.prefix, configured.libdir);
    char *path = vb_format("%s%s/%s", folder ? prefix : "", folder ?: configured.libdir, name);
    char *built = vb_format("%s/lib/%s", prefix, name); // As in a build tree.
    bool is_built = access(built, F_OK) == 0;
    free(prefix);
    free(is_built ? path : built);
    return is_built ? built : path;
}
