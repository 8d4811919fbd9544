#include "tools/stack/modules.h"
#include "boot/common.h"
#include "util/map.h"
#include "util/memory.h"
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

// The process may be in a container, and its program may have been built anew since it started.
static int find_mapped_file(Dwfl_Module *module, void **thread, const char *name, Dwarf_Addr base,
                            char **path, Elf **elf)
{
    char program[PATH_MAX] = "", *link = vb_format("/proc/%d/exe", (int)(intptr_t)*thread);
    bool is_program = readlink(link, program, sizeof program - 1) > 0 && !strcmp(program, name);
    char *inside = vb_format("/proc/%d/root%s", (int)(intptr_t)*thread, name);
    bool is_file = *name == '/' && strncmp(name, "/dev/", 5) != 0;
    int fd = is_file ? open(is_program ? link : inside, O_RDONLY | O_NONBLOCK) : -1;
    free(link);
    free(inside);
    if (fd < 0)
        return dwfl_linux_proc_find_elf(module, thread, name, base, path, elf);
    *path = vb_format("%s", name);
    return fd;
}

static const Dwfl_Callbacks callbacks = {.find_elf = find_mapped_file,
                                         .find_debuginfo = dwfl_standard_find_debuginfo};

static int note_thread(VB_UNUSED Dwfl_Module *module, void **own, VB_UNUSED const char *name,
                       VB_UNUSED Dwarf_Addr start, void *thread)
{
    *own = thread;
    return DWARF_CB_OK;
}

Dwfl *modules_of_process(pid_t thread)
{
    Dwfl *modules = dwfl_begin(&callbacks);
    if (dwfl_linux_proc_report(modules, thread) != 0 || dwfl_report_end(modules, NULL, NULL) != 0) {
        dwfl_end(modules);
        return NULL;
    }
    dwfl_getmodules(modules, note_thread, (void *)(intptr_t)thread, 0);
    return modules;
}

Dwfl_Module *module_of_file(const char *path)
{
    static struct vb_map opened;
    struct vb_key key = vb_key(vb_hash_text(path));
    Dwfl_Module *module = vb_map_get(&opened, key);
    if (module)
        return module;
    Dwfl *alone = dwfl_begin(&callbacks);
    module = dwfl_report_elf(alone, path, path, -1, 0, true);
    dwfl_report_end(alone, NULL, NULL);
    if (module)
        vb_map_put(&opened, key, module);
    return module;
}

const char *module_path(Dwfl_Module *module)
{
    return module ? dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) : "";
}
