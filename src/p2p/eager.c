#include "p2p/eager.h"
#include "p2p/match.h"

uint8_t vb_dense_element_sizes[VB_ELEMENT_IDS];

static void set_limit(struct vb_transport *transport)
{
    int64_t fits = (int64_t)(transport->packet_max(NULL) - sizeof(struct vb_rts));
    if (transport->payload_room)
        fits = vb_min(fits, VB_PAYLOAD_MIN);
    transport->one_packet_limit = vb_min(*transport->eager_setting, fits);
    // Within a host fragments would save no round trip worth their room in a ring.
    transport->eager_limit =
        transport->is_local ? transport->one_packet_limit : *transport->eager_setting;
    for (int index = 0; index < VB_ENDPOINTS; index++)
        if (transport->multiplexers[index]) {
            transport->multiplexers[index]->eager_limit = transport->eager_limit;
            transport->multiplexers[index]->one_packet_limit = transport->one_packet_limit;
        }
}

void vb_eager_start(void)
{
    for (int element = 0; element < VB_ELEMENT_IDS; element++)
        if (vb_element_types[element].dense)
            vb_dense_element_sizes[element] = vb_element_types[element].size;
    set_limit(&vb_self_transport);
    for (struct vb_transport *const *row = vb_transports.rows; *row; row++)
        set_limit(*row);
}
