// Packets from a process to itself, through the heap. It is also the smallest transport there is.
#include "transport/transport.h"
#include "util/memory.h"

#define UNPOLLED_MAX VB_MIB // Bounded, as a ring is.

struct self_packet {
    struct vb_list link;
    struct vb_peer *peer;
    uint32_t size;
    uint8_t kind;
    _Alignas(8) char bytes[];
};

static const int64_t eager_limit = 16 * VB_KIB;
static vb_packet_handler *deliver;
static struct vb_list packets = VB_LIST_INIT(packets);
static struct self_packet *reserved;
static int64_t unpolled_bytes;

static bool open_self(vb_packet_handler *handler)
{
    deliver = handler;
    return true;
}

static size_t packet_max(VB_UNUSED struct vb_peer *peer)
{
    return eager_limit + VB_CACHE_LINE;
}

static void *reserve(VB_UNUSED struct vb_peer *peer, size_t size)
{
    if (unpolled_bytes > UNPOLLED_MAX)
        return NULL;
    free(reserved);
    reserved = vb_alloc(sizeof *reserved + size);
    return reserved->bytes;
}

static void commit(struct vb_peer *peer, uint8_t kind, size_t size, VB_UNUSED bool urgent)
{
    reserved->peer = peer;
    reserved->size = size;
    reserved->kind = kind;
    vb_list_append(&packets, &reserved->link);
    reserved = NULL;
    unpolled_bytes += (int64_t)size;
    vb_sleepers_wake();
}

static bool is_busy(void)
{
    return !vb_list_is_empty(&packets);
}

static bool is_drained(void)
{
    return !is_busy();
}

static bool poll_self(void)
{
    if (!is_busy())
        return false;
    unpolled_bytes = 0;
    struct vb_list arrived;
    vb_list_move(&arrived, &packets);
    VB_LIST_EACH (link, &arrived) {
        struct self_packet *packet = VB_CONTAINER(link, struct self_packet, link);
        deliver(packet->peer, packet->kind, packet->bytes, packet->size);
        free(packet);
    }
    return true;
}

struct vb_transport vb_self_transport = {.name = "self",
                                         .is_local = true,
                                         .eager_setting = &eager_limit,
                                         .open = open_self,
                                         .packet_max = packet_max,
                                         .reserve = reserve,
                                         .commit = commit,
                                         .poll = poll_self,
                                         .is_busy = is_busy,
                                         .is_drained = is_drained};
VB_PROTOCOL_COUNTERS(self, eager, VB_EAGER, "to this rank itself");
VB_PROTOCOL_COUNTERS(self, rendezvous, VB_RENDEZVOUS, "to this rank itself");
