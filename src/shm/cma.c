#include "shm/cma.h"
#include "boot/boot.h"
#include "shm/connection.h"
#include "shm/datagram.h"
#include "util/counter.h"
#include "util/memcheck.h"
#include "util/setting.h"
#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

static int64_t enabled = true;
VB_SETTING(enabled, "SHM_CMA", VB_BOOLEAN, .live = true,
           .help = "Copy large messages straight between the ranks' memory, where the kernel "
                   "allows it.");

VB_ENDPOINT_COUNTER(copied, "shm_cma_bytes", VB_BYTES,
                    "Bytes that this rank copied to or from a peer's memory.");

typedef ssize_t copier(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                       unsigned long, unsigned long);

void vb_cma_permit(void)
{
    if (vb_under_memcheck) { // A peer that cannot read the secret does not attach either.
        enabled = false;
        return;
    }
    vb_own_address.secret_at = (uintptr_t)&vb_own_address.secret;
    // Yama then lets that process's descendants attach. Without Yama this fails, harmlessly.
    if (enabled)
        prctl(PR_SET_PTRACER, vb_boot.launcher_pid > 0 ? vb_boot.launcher_pid : getppid());
}

// Reading the peer's secret proves that the kernel lets us, and that the pid is still its own.
// 0 until we have its ring or its whole address.
static pid_t try_peer(struct vb_peer *peer)
{
    vb_lock_process();
    const struct vb_ring *ring = peer->shm->in.at.ring;
    const struct vb_peer_address *address = vb_directory_known_address(peer->id);
    if (!ring && (!address || address->port)) {
        vb_directory_request(peer->id, NULL);
        return 0;
    }
    const struct vb_shm_address *part = vb_shm_address_of(peer);
    if (!vb_shm_shares_pids(part))
        return -1;
    pid_t pid = part->pid;
    uint64_t found = 0, at = ring ? ring->writer_secret_at : address->secret_at;
    process_vm_readv(pid, &(struct iovec){&found, sizeof found}, 1,
                     &(struct iovec){(void *)(uintptr_t)at, sizeof found}, 1, 0);
    return found == (ring ? ring->writer_secret : address->secret) ? pid : -1;
}

bool vb_cma_works(struct vb_peer *peer)
{
    if (!enabled)
        return false;
    struct vb_shm_connection *connection = vb_shm_connection(peer);
    if (!connection->cma_pid)
        connection->cma_pid = try_peer(peer);
    return connection->cma_pid > 0;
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
    copied[peer->endpoint_index].value += wanted;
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
