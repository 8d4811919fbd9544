#include "shm/segment.h"
#include "shm/datagram.h"
#include "util/counter.h"
#include "util/memory.h"
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// Mapped on arrival, so that an unclaimed offer holds no descriptor.
struct offer {
    struct vb_segment segment;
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

bool vb_segment_map(struct vb_segment *segment, int fd, size_t size)
{
    vb_lock_process();
    *segment = (struct vb_segment){.fd = -1};
    if (fd < 0)
        return cannot("receive", size, EMFILE);
    void *base = size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (base == MAP_FAILED)
        return cannot("map", size, errno);
    segment->base = base;
    segment->size = size;
    vb_gauge_raise(&mapped, size);
    return true;
}

bool vb_segment_create(struct vb_segment *segment, size_t size)
{
    *segment = (struct vb_segment){.fd = -1};
    struct rlimit file_size;
    getrlimit(RLIMIT_FSIZE, &file_size);
    if (size > file_size.rlim_cur) // Trying would raise SIGXFSZ.
        return cannot("make", size, EFBIG);
    int fd = memfd_create("verbatim", MFD_CLOEXEC);
    if (fd < 0)
        return cannot("make", size, errno);
    bool made = ftruncate(fd, (off_t)size) == 0 ? vb_segment_map(segment, fd, size)
                                                : cannot("make", size, errno);
    if (made)
        segment->fd = fd;
    else
        close(fd);
    return made;
}

void vb_segment_offer(const struct vb_segment *segment, struct vb_peer *to, uint64_t token)
{
    vb_datagram_send(
        to,
        (struct vb_datagram){.kind = VB_DATAGRAM_SEGMENT, .token = token, .size = segment->size},
        segment->fd);
}

void vb_segment_seal(struct vb_segment *segment)
{
    if (segment->fd >= 0)
        close(segment->fd);
    segment->fd = -1;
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
    if (!vb_segment_map(&offer->segment, fd, size))
        offer->failure = vb_format("%s", vb_failure());
    vb_map_put(&offers, key_of(from, token), offer);
}

bool vb_segment_is_offered(const struct vb_peer *from, uint64_t token)
{
    vb_lock_process();
    const struct offer *offer = vb_map_get(&offers, key_of(from, token));
    return offer && offer != &declined;
}

bool vb_segment_take(struct vb_segment *segment, const struct vb_peer *from, uint64_t token)
{
    vb_lock_process();
    struct offer *offer = vb_map_remove(&offers, key_of(from, token));
    vb_assert(offer);
    *segment = offer->segment;
    bool is_mapped = !offer->failure || vb_fail(false, "%s", offer->failure);
    free(offer->failure);
    free(offer);
    return is_mapped;
}

void vb_segment_decline(const struct vb_peer *from, uint64_t token)
{
    struct vb_segment segment;
    if (!vb_segment_is_offered(from, token))
        vb_map_put(&offers, key_of(from, token), &declined);
    else if (vb_segment_take(&segment, from, token))
        vb_segment_destroy(&segment);
}

void vb_segment_destroy(struct vb_segment *segment)
{
    vb_lock_process();
    vb_segment_seal(segment);
    if (segment->base)
        munmap(segment->base, segment->size);
    vb_gauge_lower(&mapped, segment->size);
    *segment = (struct vb_segment){.fd = -1};
}
