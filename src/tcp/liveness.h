// For another transport: whether a peer that does not answer is paused, as its kernel tells. An
// adapter answers for a stopped process only on a queue pair that is connected and has a receive
// buffer.
//
// We call the peer's TCP port and send nothing but the end of the stream, on which a running
// process hangs up. A connection that stays open shows a process that exists but does not run: the
// kernel resets it when the process dies, and keep-alives end it when the host is lost.
#pragma once

#include "boot/address.h"
#include "transport/region.h"
#include <netinet/in.h>

enum vb_liveness {
    VB_NO_SIGN, // It is dead, or TCP does not reach it.
    VB_RUNNING,
    VB_PAUSED, // Or it may be: we lack the descriptor or the address to ask yet.
};

// All zeros to begin with.
struct vb_liveness_check {
    int socket, age, route;
    bool is_open, has_asked;
    enum vb_liveness answer;
};

// Lets peers ask about this process, which admits none of them. Where it cannot, they get no sign.
void vb_liveness_open(void);

// The IP addresses that the other transport's own packets go to, if it has any. Those that the peer
// listens at are asked alone, so that a cut link is not taken for a pause.
struct vb_liveness_paths {
    int count;
    struct in6_addr ips[VB_RDMA_RAILS_MAX];
};

// Never waits: gives the latest answer, and asks again. Call it once in each `pace` nanoseconds.
enum vb_liveness vb_liveness_ask(struct vb_liveness_check *check,
                                 const struct vb_peer_address *peer,
                                 const struct vb_liveness_paths *paths, int64_t pace);
void vb_liveness_end(struct vb_liveness_check *check);
