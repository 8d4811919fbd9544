// A message with an impossible size, kind or count fails its sender, and nothing after it is
// delivered. Each rank sends another such message to itself.
//
// build: unit
// run: ranks=8 on=ib device=mlx5 datagrams=no
#include "boot/boot.h"
#include "ib/ib.h"
#include "support/check.h"
#include "util/setting.h"

#define HEADER sizeof(struct vb_ib_header)
#define NOTICE                                                                                     \
    (8 + VB_IB_QPS_MAX * (sizeof(struct vb_ib_qp_address) + sizeof(struct vb_ib_qp_info)))

static const struct message {
    const char *name;
    uint32_t size;
    struct vb_ib_header header;
    int32_t words[4];
    int credits, good_packets;
} messages[] = {
    {"less than a header", 4, .header = {0}},
    {"a packet longer than its message", HEADER + 8, .header = {.size = 9}},
    {"a second packet that is too long", 2 * HEADER, .words = {INT32_MAX}, .good_packets = 1},
    {"credits that were never taken", HEADER, .header = {.is_control = true}, .credits = 2},
    {"an unknown control message", HEADER,
     .header = {.kind = VB_IB_GOODBYE + 1, .is_control = true}},
    {"a short notice", HEADER + 8, {8, VB_IB_STRIPING, .is_control = true}, .words = {0, 1}},
    {"a notice out of turn",
     HEADER + NOTICE,
     {NOTICE, VB_IB_STRIPING, .is_control = true},
     .words = {1, 2}},
    {"too many rails",
     HEADER + NOTICE,
     {NOTICE, VB_IB_STRIPING, .is_control = true},
     .words = {0, VB_RDMA_RAILS_MAX + 1}},
};

static int delivered;

static void receive(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind,
                    VB_UNUSED const void *bytes, VB_UNUSED size_t size)
{
    delivered++;
}

int main(void)
{
    vb_transports.handler = receive;
    CHECKF(vb_settings_load() && vb_boot_start() && vb_transport_open(&vb_ib_transport) &&
               vb_boot_await_job(),
           "%s", vb_failure());
    CHECK_EQ(vb_boot.size, LENGTH(messages));
    const struct message *message = &messages[vb_boot.rank];
    test_case("%s", message->name);
    struct vb_peer *self = vb_peer_get(vb_boot.rank);
    char *packet = vb_ib_transport.reserve(self, NOTICE);
    CHECK(packet);
    memcpy(packet - HEADER, &message->header, HEADER);
    memcpy(packet, message->words, sizeof message->words);
    self->ib->owed = message->credits;
    vb_ib_post_message(self->ib, message->size, 0, VB_IB_FOR_USER);
    CHECK(vb_ib_transport.send_short(self, 0, 0));
    while (!self->failure && delivered <= message->good_packets)
        vb_ib_transport.poll();
    vb_ib_receives_drain();
    CHECK_EQ(delivered, message->good_packets);
    CHECK_CONTAINS(self->failure, "impossible size, kind or count");
    vb_ib_transport.close();
    return 0;
}
