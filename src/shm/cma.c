#include "shm/cma.h"
#include "shm/connection.h"
#include "shm/note.h"
#include "util/counter.h"
#include "util/setting.h"
#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

static int64_t enabled = true;
VB_SETTING(enabled, "SHM_CMA", VB_BOOLEAN, .live = true,
           .help = "Copy large messages straight between the ranks' memory, where the kernel "
                   "allows it.");

static uint64_t copied;
VB_COUNTER(copied, "shm_cma_bytes", VB_BYTES,
           "Bytes that this rank copied to or from a peer's memory.");

typedef ssize_t copier(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                       unsigned long, unsigned long);

void vb_cma_permit(void)
{
    vb_own_address.secret_at = (uintptr_t)&vb_own_address.secret;
    if (enabled)
        prctl(PR_SET_PTRACER, getppid()); // Fails, harmlessly, without Yama.
}

// Reading the peer's secret also proves that its pid means the same process in our namespace.
static pid_t try_secret(struct vb_peer *peer, uint64_t secret, uint64_t secret_at)
{
    pid_t pid = (pid_t)vb_shm_address_of(peer)->pid;
    uint64_t found = 0;
    struct iovec local = {&found, sizeof found};
    struct iovec remote = {(void *)(uintptr_t)secret_at, sizeof found};
    process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return found == secret ? pid : -1;
}

// 0 until we have its ring or its whole address.
static pid_t try_peer(struct vb_peer *peer)
{
    const struct vb_ring *ring = peer->shm->in.at.ring;
    if (ring)
        return try_secret(peer, ring->writer_secret, ring->writer_secret_at);
    vb_directory_request(peer->id, NULL);
    const struct vb_peer_address *address = vb_directory_known_address(peer->id);
    return address && !address->port ? try_secret(peer, address->secret, address->secret_at) : 0;
}

bool vb_cma_works(struct vb_peer *peer)
{
    if (!enabled)
        return false;
    struct vb_shm_link *link = vb_shm_link(peer);
    if (!link->cma_pid)
        link->cma_pid = try_peer(peer);
    return link->cma_pid > 0;
}

static bool copy(copier *call, struct vb_peer *peer, const struct iovec *local, size_t local_count,
                 const struct iovec *remote, size_t remote_count)
{
    if (!vb_cma_works(peer))
        return false;
    size_t wanted = 0;
    for (size_t index = 0; index < local_count; index++)
        wanted += local[index].iov_len;
    ssize_t moved = call(peer->shm->cma_pid, local, local_count, remote, remote_count, 0);
    if (moved < 0 && errno != EFAULT && errno != ENOMEM)
        peer->shm->cma_pid = -1;
    if (moved != (ssize_t)wanted)
        return false;
    copied += wanted;
    return true;
}

bool vb_cma_read(struct vb_peer *peer, const struct iovec *local, size_t local_count,
                 const struct iovec *remote, size_t remote_count)
{
    return copy(process_vm_readv, peer, local, local_count, remote, remote_count);
}

bool vb_cma_write(struct vb_peer *peer, const struct iovec *local, size_t local_count,
                  const struct iovec *remote, size_t remote_count)
{
    return copy(process_vm_writev, peer, local, local_count, remote, remote_count);
}
