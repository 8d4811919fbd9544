#include "ib/presence.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <glob.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// PCI's classes for InfiniBand, as a network controller and as a serial bus.
#define NETWORK_CLASS "0x0207"
#define BUS_CLASS "0x0c06"

void vb_ib_raise_locked_memory_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// The kernel numbers the types of nodes as libibverbs does.
static enum vb_presence judge(const char *name, long node_type)
{
    if (node_type == IBV_NODE_RNIC)
        return vb_fail(VB_UNSUPPORTED, "%s is iWARP, which is not supported", name);
    if (node_type > IBV_NODE_RNIC)
        return vb_fail(VB_UNSUPPORTED, "%s is %s, which is not supported", name,
                       strncmp(name, "efa", 3) == 0 || strncmp(name, "rdmap", 5) == 0
                           ? "Amazon's EFA"
                           : "an adapter without reliable connections");
    return vb_fail(VB_PRESENT, "libibverbs has failed to list the device %s. Try again.", name);
}

static enum vb_presence look_in_libibverbs(void)
{
    enum vb_presence found = VB_ABSENT;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (struct ibv_device **device = devices; device && *device && found != VB_PRESENT; device++)
        found = judge(ibv_get_device_name(*device), (*device)->node_type);
    if (devices)
        ibv_free_device_list(devices);
    return found;
}

// libibverbs leaves out a device that lacks its provider or its file in /dev.
static enum vb_presence look_at_device(const char *path)
{
    long node_type = strtol(vb_sysfs_read("%s/node_type", path).text, NULL, 10);
    if (judge(basename(path), node_type) == VB_UNSUPPORTED)
        return VB_UNSUPPORTED;
    return vb_fail(VB_PRESENT,
                   "this host has the RDMA device %s, but libibverbs does not find it. Load "
                   "ib_uverbs, install the package ibverbs-providers or libibverbs, and in a "
                   "container pass /dev/infiniband in.",
                   basename(path));
}

// One that is set aside for a virtual machine is not this host's.
static enum vb_presence look_at_pci_function(const char *path)
{
    struct vb_sysfs_line class = vb_sysfs_read("%s/class", path);
    if (strncmp(class.text, NETWORK_CLASS, 6) != 0 && strncmp(class.text, BUS_CLASS, 6) != 0)
        return VB_ABSENT;
    char *link = vb_format("%s/driver", path), driver[256] = "";
    bool is_set_aside = readlink(link, driver, sizeof driver - 1) > 0 && strstr(driver, "vfio");
    free(link);
    if (is_set_aside)
        return VB_ABSENT;
    return vb_fail(VB_PRESENT,
                   "this host has an InfiniBand adapter at PCI address %s, but no RDMA device for "
                   "it. Load its driver, such as mlx5_ib, and ib_uverbs; in a container, pass the "
                   "device in.",
                   basename(path));
}

// SYSFS_PATH is libibverbs' own variable.
static enum vb_presence look_in_sysfs(const char *folder, enum vb_presence (*look_at)(const char *),
                                      enum vb_presence found)
{
    char *pattern = vb_format("%s/%s/*", secure_getenv("SYSFS_PATH") ?: "/sys", folder);
    glob_t paths = {0};
    if (found != VB_PRESENT)
        glob(pattern, 0, NULL, &paths);
    for (size_t at = 0; at < paths.gl_pathc && found != VB_PRESENT; at++) {
        enum vb_presence its = look_at(paths.gl_pathv[at]);
        found = its == VB_ABSENT ? found : its;
    }
    globfree(&paths);
    free(pattern);
    return found;
}

enum vb_presence vb_ib_presence(void)
{
    vb_ib_raise_locked_memory_limit();
    vb_failure_set("this host has no RDMA device");
    enum vb_presence found = look_in_libibverbs();
    found = look_in_sysfs("class/infiniband", look_at_device, found);
    return look_in_sysfs("bus/pci/devices", look_at_pci_function, found);
}
