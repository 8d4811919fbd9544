// Lustre's numbers and layouts are those of its lustre_user.h, so that a build needs none of its
// files.
#include "io/stripes.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DELAY_CREATE (O_NOCTTY | O_ASYNC) // O_LOV_DELAY_CREATE
#define SET_STRIPE _IOW('f', 154, long)   // LL_IOC_LOV_SETSTRIPE
#define MAGIC_PLAIN 0x0bd10bd0
#define MAGIC_POOLED 0x0bd30bd0 // Starts as a plain layout does.
#define MAGIC_COMPOSITE 0x0bd60bd0
#define PATTERN_RAID0 1
#define ANY_FIRST_DEVICE UINT16_MAX
#define EXTENSION_FLAG 0x40 // Such a component holds no data.
#define UNIT_MULTIPLE (64 * VB_KIB)
#define MAX_FACTOR 2000 // Higher counts stand for "all devices".

struct plain_layout { // lov_user_md_v1
    uint32_t magic, pattern;
    uint64_t object[2];
    uint32_t stripe_size;
    uint16_t stripe_count, first_device;
};

struct composite_layout { // lov_comp_md_v1, which its components follow.
    uint32_t magic, size, generation;
    uint16_t flags, component_count;
    uint64_t unused[2];
};

struct component { // lov_comp_md_entry_v1
    uint32_t id, flags;
    uint64_t first, end;
    uint32_t layout_offset, layout_size;
    uint64_t unused[2];
};

_Static_assert(sizeof(struct plain_layout) == 32 && sizeof(struct composite_layout) == 32 &&
                   sizeof(struct component) == 48,
               "Lustre fixes these sizes");

// The request fails if the file has a layout already. If it is refused instead, the file has none
// and cannot be written until a plain open gives it one.
int vb_stripes_create_on_lustre(const char *path, int flags, mode_t mode, struct vb_stripes wanted)
{
    struct plain_layout layout = {.magic = MAGIC_PLAIN,
                                  .pattern = PATTERN_RAID0,
                                  .stripe_size = (uint32_t)vb_round_up(wanted.unit, UNIT_MULTIPLE),
                                  .stripe_count = (uint16_t)vb_min(wanted.factor, MAX_FACTOR),
                                  .first_device = ANY_FIRST_DEVICE};
    int fd = (int)TEMP_FAILURE_RETRY(open(path, flags | DELAY_CREATE, mode));
    if (fd < 0 || TEMP_FAILURE_RETRY(ioctl(fd, SET_STRIPE, &layout)) == 0)
        return fd;
    close(fd);
    return (int)TEMP_FAILURE_RETRY(open(path, flags & ~O_EXCL, mode));
}

struct attribute {
    char *bytes;
    int64_t size;
};

static bool extract(struct attribute attribute, int64_t offset, void *part, int64_t size)
{
    if (offset + size <= attribute.size)
        memcpy(part, attribute.bytes + offset, size);
    return offset + size <= attribute.size;
}

static void take_plain(struct attribute attribute, int64_t offset, struct vb_stripes *stripes)
{
    struct plain_layout layout;
    if (extract(attribute, offset, &layout, sizeof layout) &&
        (layout.magic == MAGIC_PLAIN || layout.magic == MAGIC_POOLED))
        *stripes = (struct vb_stripes){layout.stripe_size,
                                       layout.stripe_count <= MAX_FACTOR ? layout.stripe_count : 0};
}

// The last component counts, since it has the bulk of a large file.
static void take_composite(struct attribute attribute, struct vb_stripes *stripes)
{
    struct composite_layout layout;
    struct component component;
    if (!extract(attribute, 0, &layout, sizeof layout) || layout.magic != MAGIC_COMPOSITE)
        return;
    for (int64_t at = 0, offset = sizeof layout; at < layout.component_count;
         at++, offset += sizeof component)
        if (extract(attribute, offset, &component, sizeof component) &&
            !(component.flags & EXTENSION_FLAG))
            take_plain(attribute, component.layout_offset, stripes);
}

// Lustre's st_blksize is the size of its requests, not of the stripes.
struct vb_stripes vb_stripes_of(int fd, enum vb_file_system system, struct vb_stripes hinted)
{
    struct stat status;
    struct vb_stripes stripes = hinted;
    if (system == VB_FS_GPFS && fstat(fd, &status) == 0) {
        stripes = (struct vb_stripes){.unit = status.st_blksize};
    } else if (system == VB_FS_LUSTRE) {
        struct attribute attribute = {.bytes = vb_alloc(XATTR_SIZE_MAX)};
        attribute.size = fgetxattr(fd, "lustre.lov", attribute.bytes, XATTR_SIZE_MAX);
        take_plain(attribute, 0, &stripes);
        take_composite(attribute, &stripes);
        free(attribute.bytes);
    }
    return stripes;
}
