#include "shm/segment.h"
#include "shm/note.h"
#include "util/counter.h"
#include "util/memory.h"
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// Mapped on arrival, so that an unclaimed offer holds no descriptor.
struct offer {
    struct vb_segment region;
    char *failure;
};

static struct vb_map offers;
static struct offer declined; // Stands for one that was declined before it came.

static struct vb_gauge mapped;
VB_GAUGE(mapped, "shm_mapped_bytes", "Shared memory that this rank has mapped, touched or not.");

static bool cannot(const char *action, size_t size, int error)
{
    return vb_fail(false,
                   "cannot %s %s of shared memory: %s. Check the limits \"ulimit -n\", "
                   "\"ulimit -f\" and \"ulimit -v\".",
                   action, vb_size_text(size).text, strerror(error));
}

bool vb_segment_map(struct vb_segment *region, int fd, size_t size)
{
    *region = (struct vb_segment){.fd = -1};
    if (fd < 0)
        return cannot("receive", size, EMFILE);
    void *base = size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (base == MAP_FAILED)
        return cannot("map", size, errno);
    region->base = base;
    region->size = size;
    vb_gauge_raise(&mapped, size);
    return true;
}

bool vb_segment_create(struct vb_segment *region, size_t size)
{
    *region = (struct vb_segment){.fd = -1};
    struct rlimit file_size;
    getrlimit(RLIMIT_FSIZE, &file_size);
    if (size > file_size.rlim_cur) // Trying would raise SIGXFSZ.
        return cannot("make", size, EFBIG);
    int fd = memfd_create("verbatim", MFD_CLOEXEC);
    if (fd < 0)
        return cannot("make", size, errno);
    bool made = ftruncate(fd, (off_t)size) == 0 ? vb_segment_map(region, fd, size)
                                                : cannot("make", size, errno);
    if (made)
        region->fd = fd;
    else
        close(fd);
    return made;
}

void vb_segment_offer(const struct vb_segment *region, struct vb_peer *to, uint64_t token)
{
    vb_note_send(to,
                 (struct vb_note){.kind = VB_NOTE_SEGMENT, .token = token, .size = region->size},
                 region->fd);
}

void vb_segment_seal(struct vb_segment *region)
{
    if (region->fd >= 0)
        close(region->fd);
    region->fd = -1;
}

static struct vb_key key_of(const struct vb_peer *from, uint64_t token)
{
    return (struct vb_key){token, from->id};
}

void vb_segment_receive(const struct vb_peer *from, uint64_t token, int fd, size_t size)
{
    if (vb_map_remove(&offers, key_of(from, token)) == &declined)
        return;
    struct offer *offer = VB_NEW(struct offer);
    if (!vb_segment_map(&offer->region, fd, size))
        offer->failure = vb_format("%s", vb_failure());
    vb_map_put(&offers, key_of(from, token), offer);
}

bool vb_segment_is_offered(const struct vb_peer *from, uint64_t token)
{
    const struct offer *offer = vb_map_get(&offers, key_of(from, token));
    return offer && offer != &declined;
}

bool vb_segment_claim(struct vb_segment *region, const struct vb_peer *from, uint64_t token)
{
    struct offer *offer = vb_map_remove(&offers, key_of(from, token));
    vb_assert(offer);
    *region = offer->region;
    bool is_mapped = !offer->failure || vb_fail(false, "%s", offer->failure);
    free(offer->failure);
    free(offer);
    return is_mapped;
}

void vb_segment_decline(const struct vb_peer *from, uint64_t token)
{
    struct vb_segment region;
    if (!vb_segment_is_offered(from, token))
        vb_map_put(&offers, key_of(from, token), &declined);
    else if (vb_segment_claim(&region, from, token))
        vb_segment_destroy(&region);
}

void vb_segment_destroy(struct vb_segment *region)
{
    vb_segment_seal(region);
    if (region->base)
        munmap(region->base, region->size);
    vb_gauge_lower(&mapped, region->size);
    *region = (struct vb_segment){.fd = -1};
}
