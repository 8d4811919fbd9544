#include "io/file_system.h"
#include "util/memory.h"
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LUSTRE_MAGIC 0x0bd00bd0
#define GPFS_MAGIC 0x47504653

static enum vb_file_system classify(const struct statfs *system)
{
    switch ((uint32_t)system->f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
        return VB_FS_LOCAL;
    case NFS_SUPER_MAGIC:
        return VB_FS_NFS;
    case LUSTRE_MAGIC:
        return VB_FS_LUSTRE;
    case GPFS_MAGIC:
        return VB_FS_GPFS;
    default:
        return VB_FS_OTHER;
    }
}

enum vb_file_system vb_file_system_of(int fd)
{
    struct statfs system;
    return TEMP_FAILURE_RETRY(fstatfs(fd, &system)) == 0 ? classify(&system) : VB_FS_OTHER;
}

enum vb_file_system vb_file_system_at(const char *path)
{
    char *known = vb_format("%s%s", *path == '/' ? "/" : "./", path);
    struct statfs system = {0};
    for (char *slash; TEMP_FAILURE_RETRY(statfs(known, &system)) && (slash = strrchr(known, '/'));)
        *slash = '\0';
    free(known);
    return classify(&system);
}
