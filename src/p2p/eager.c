#include "p2p/eager.h"
#include "ib/ib.h"
#include "p2p/transfer.h"
#include "util/setting.h"

int64_t vb_eager_limits[VB_ROUTE_IB + 1];
uint8_t vb_dense_element_sizes[VB_ELEMENT_IDS];

static int64_t shm_limit = 16 * VB_KIB, ib_limit = 8 * VB_KIB;
VB_SETTING(shm_limit, "P2P_SHM_EAGER_LIMIT", VB_SIZE, .min = 64, .max = 32 * VB_KIB,
           .help = "The largest message that crosses shared memory without waiting for its "
                   "receive. At most a quarter of a ring is used.");
VB_SETTING(ib_limit, "P2P_IB_EAGER_LIMIT", VB_SIZE, .min = 64, .max = 8 * VB_KIB,
           .help = "The largest message that crosses verbs without waiting for its receive.");

void vb_eager_start(void)
{
    int64_t header = sizeof(struct vb_rts);
    vb_eager_limits[VB_ROUTE_SELF] = 16 * VB_KIB;
    vb_eager_limits[VB_ROUTE_SHM] = vb_min(shm_limit, (int64_t)vb_shm_own_packet_max() - header);
    vb_eager_limits[VB_ROUTE_IB] = vb_min(ib_limit, (int64_t)vb_ib_packet_max() - header);
    for (int element = 0; element < VB_ELEMENT_IDS; element++)
        if (vb_element_types[element].dense)
            vb_dense_element_sizes[element] = vb_element_types[element].size;
}

bool vb_eager_send(struct vb_peer *peer, struct vb_envelope envelope, const char *data,
                   int64_t size)
{
    if (peer->blocked || size > vb_eager_limits[peer->route])
        return false;
    struct vb_envelope *packet = vb_packet_reserve(peer, sizeof envelope + size);
    if (!packet)
        return false;
    // The line that a reader polls is written last and at once, so that it changes hands only once.
    char *payload = (char *)(packet + 1);
    if (size > VB_ONE_LINE)
        vb_memcpy(payload + VB_ONE_LINE, data + VB_ONE_LINE, size - VB_ONE_LINE);
    vb_copy_short(payload, data, vb_min(size, VB_ONE_LINE));
    *packet = envelope;
    vb_count_sent(peer->route, VB_EAGER, size);
    vb_packet_commit(peer, VB_PACKET_EAGER, sizeof envelope + size, false);
    return true;
}
