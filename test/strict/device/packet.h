// What passes between processes. A message is never split into packets of the path's MTU.
#pragma once

struct port {
    int node, device;
};

struct route {
    struct port from, to;
    enum ibv_gid_type gid_type;
    bool is_ipv4, has_grh;
};

enum packet_kind { PACKET_REQUEST, PACKET_REPLY, PACKET_DATAGRAM, PACKET_CM };

// What both ends of a connection must agree on. Each request carries its sender's.
struct qp_settings {
    enum ibv_mtu mtu;
    uint32_t first_psn;
    uint16_t pkey;
    uint8_t max_rd_atomic, rnr_retry;
};

struct header {
    enum packet_kind kind;
    uint64_t size; // Of the data that follows.
    struct route route;
    uint32_t from_qp, to_qp;
    uint64_t sequence;
    enum ibv_wc_status status;

    enum ibv_wr_opcode opcode;
    bool is_solicited, met_rnr_nak;
    uint32_t immediate, key;
    uint64_t address, length, compare_add, swap;
    struct qp_settings settings;
};

struct packet {
    struct link link;
    int64_t due;
    struct header header;
    unsigned char data[];
};

_Static_assert(offsetof(struct packet, data) ==
                   offsetof(struct packet, header) + sizeof(struct header),
               "the header and the data are sent in one piece");

struct packet *packet_new(struct header header);
