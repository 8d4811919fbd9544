// Verbs with none of the library's protocol, on queue pairs of their own: what verbatim-info
// --check compares the library with. Not part of the library. Failures return false with
// vb_failure().
#pragma once

#include "transport/region.h"

// bare_ports.c

// These hold no pointers, and travel.
struct vb_ib_port_facts {
    char name[72], kind[16], firmware[64];
    char driver[32], board[32]; // Or "".
    uint32_t vendor, part;
    int mtu;
    double rate;      // In bytes a second; 0 if unknown.
    bool is_software; // The processor does its work.
    bool has_atomics;
    int pcie_lanes; // 0 if unknown.
    double pcie_gigatransfers;
    uint64_t address[4]; // Belongs to src/ib.
};

struct vb_ib_facts {
    int64_t locked_memory; // The limit in bytes, or INT64_MAX.
    uint64_t network;      // As vb_rdma_network().
    bool can_cache;
    int rail_count;
    int stripe_count; // The most rails that one peer's messages use.
    struct vb_ib_port_facts rails[VB_RDMA_RAILS_MAX];
};

// Opens the ports that the library will choose. Call it before MPI_Init.
bool vb_ib_bare_start(struct vb_ib_facts *facts);
void vb_ib_bare_stop(void);

// Pairs two hosts' rails as the library does: pairs[i] is the lower host's rail, and the higher's.
int vb_ib_bare_pair_rails(const struct vb_ib_facts *lower, const struct vb_ib_facts *higher,
                          int pairs[VB_RDMA_RAILS_MAX][2]);

// For bare.c.
const struct vb_ib_port *vb_ib_bare_port(int rail);

// bare.c

#define VB_IB_BARE_WRITE_SIZE (64 * VB_KIB)
#define VB_IB_BARE_PATHS_MAX 4 // Queue pairs.

struct vb_ib_bare_memory {
    char source[VB_IB_BARE_WRITE_SIZE]; // Of our writes.
    char sink[VB_IB_BARE_WRITE_SIZE];   // Of the peer's.
    uint64_t ping, pong;
};

struct vb_ib_bare_address {
    uint64_t sink;
    uint32_t key, first_sequence, qp_numbers[VB_IB_BARE_PATHS_MAX];
};

// One end of a connection to `port`, which gives up after `patience` nanoseconds without a
// completion. NULL with vb_failure().
struct vb_ib_bare *vb_ib_bare_open(int rail, const struct vb_ib_port_facts *port,
                                   struct vb_ib_bare_memory *memory, int64_t patience,
                                   struct vb_ib_bare_address *address);
// To another end or to itself. Nothing may be sent until both have connected.
bool vb_ib_bare_connect(struct vb_ib_bare *bare, const struct vb_ib_bare_address *address);
void vb_ib_bare_close(struct vb_ib_bare *bare); // NULL is allowed.

// As ib_write_bw: writes the source to the peer's sink until that many bytes have gone.
bool vb_ib_bare_write(struct vb_ib_bare *bare, int64_t bytes);

// As ib_send_lat: one round trip of 8 bytes. After it, both ends see what was written before.
bool vb_ib_bare_ping(struct vb_ib_bare *bare);
bool vb_ib_bare_end_pings(struct vb_ib_bare *bare);
// Answers pings until they end.
bool vb_ib_bare_echo(struct vb_ib_bare *bare);
