// The host's adapter ports, and the choice among them.
#pragma once

#include "transport/region.h"
#include "transport/transport.h"
#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>

#define VB_IB_PORTS_MAX 64
#define VB_IB_PATHS_MAX 4
#define VB_IB_PARTITION 0x7fff // Of a partition key.
#define VB_IB_SEQUENCE_MASK 0xffffff
#define VB_IB_SOFT_ROCE_VENDOR 0xffffff

// Where a port is in the fabric. It travels.
struct vb_ib_address {
    uint8_t gid[16];
    uint16_t lid, pkey;
    uint8_t gid_type; // enum ibv_gid_type
    uint8_t needs_global_route : 4;
    uint8_t is_routed : 4; // Its interface has a gateway.
    uint8_t prefix_bits;   // Of the GID, that name its subnet.
    uint8_t path_count;    // Queue pairs that it takes to fill the port.
};

struct vb_ib_port {
    struct ibv_context *context;       // Its own, even if the device has other ports.
    char name[IBV_SYSFS_NAME_MAX + 8]; // "mlx5_0:1"
    uint8_t number;
    struct ibv_device_attr device;
    struct ibv_port_attr attributes;

    char problem[320]; // Why it cannot be used, and the fix; or "".
    struct vb_ib_address address;
    enum ibv_mtu mtu;
    int gid_index, pkey_index;
    unsigned interface_index; // Of a RoCE port's network interface.
    uint8_t traffic_class;
    const char *gid_reason;
    int distance; // From our processors, as in boot/place.h.
};

struct vb_ib_choice {
    struct vb_ib_port ports[VB_IB_PORTS_MAX];
    int count;
    struct vb_ib_port *chosen[VB_RDMA_RAILS_MAX]; // The best first.
    int chosen_count;
    int stripe_count; // The most that one peer's messages use. The rest are to reach other subnets.
    const char *reason; // For the choice.
};

// For transport/transport.h.
enum vb_presence vb_ib_find_device(void);

// Opens every port and chooses. If none is chosen, vb_failure() says why. The caller may take over
// a port's context, leaving NULL, before it frees the choice.
struct vb_ib_choice *vb_ib_choice_make(void);
void vb_ib_choice_free(struct vb_ib_choice *choice);

// Fills in a port whose context, name and number are set.
void vb_ib_port_examine(struct vb_ib_port *port);

// Whether they are of one kind and partition.
bool vb_ib_address_is_alike(const struct vb_ib_address *a, const struct vb_ib_address *b);

// False, with vb_failure(), if the two ports cannot talk to each other.
bool vb_ib_port_can_reach(const struct vb_ib_port *port, const struct vb_ib_address *address);
struct ibv_ah_attr vb_ib_port_route(const struct vb_ib_port *port,
                                    const struct vb_ib_address *address);

union vb_ib_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

// `ip` is IPv6, or IPv4 mapped into it. A link-local one is taken to be on the port's link.
union vb_ib_socket_address vb_ib_port_ip(const struct vb_ib_port *port, const uint8_t *ip,
                                         uint16_t tcp_port);

// These return an error number. The first takes a new queue pair's rights or Q_Key from `init`. The
// second takes a reliable one through RTR to RTS, and adds the service level, class and retries.
int vb_ib_port_init_qp(const struct vb_ib_port *port, struct ibv_qp *qp, struct ibv_qp_attr init);
int vb_ib_port_connect_qp(const struct vb_ib_port *port, struct ibv_qp *qp,
                          struct ibv_qp_attr path);

static inline bool vb_ib_port_is_roce(const struct vb_ib_port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

// Some providers fail without setting errno, so it is cleared before each call that gives an
// object.
#define VB_IB_MAKE(call) (errno = 0, (call))

// As it is now.
bool vb_ib_port_is_down(const struct vb_ib_port *port);

double vb_ib_port_gigabits(const struct vb_ib_port *port);
const char *vb_ib_gid_type_text(unsigned gid_type);
