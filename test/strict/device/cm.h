// librdmacm, for queue pairs that their user makes and moves itself. cm_id.c has identifiers,
// addresses and events; cm_call.c has the handshake.
#pragma once

#include "strict.h"

#pragma GCC visibility push(hidden)

enum cm_state { CM_IDLE, CM_LISTENING, CM_RESOLVED, CM_CALLING, CM_CALLED, CM_ANSWERED, CM_UP };

struct cm_id {
    struct rdma_cm_id verbs;
    struct cm_id *next;
    enum cm_state state;
    struct route route;
    uint32_t number, call; // A call is known by its caller's number.
    bool is_caller;
    uint8_t tos; // Of the path that it will resolve.
    struct ibv_sa_path_rec path;
    uint32_t own_psn, peer_psn;
    struct rdma_conn_param peer;
    int unacknowledged;
};

struct cm_event {
    struct queued_event queued;
    struct rdma_cm_event event;
    unsigned char data[256];
};

extern struct cm_id *cm_ids;

struct cm_id *cm_id_new(struct rdma_event_channel *channel, void *context);
void cm_id_bind(struct cm_id *id, int device);
struct cm_event *cm_raise(struct cm_id *id, enum rdma_cm_event_type type, int status);
void cm_id_set_path(struct cm_id *id, uint8_t traffic_class);
void cm_hang_up(struct cm_id *id);

static inline struct cm_id *cm_id_of(struct rdma_cm_id *id)
{
    return (struct cm_id *)id;
}

#pragma GCC visibility pop
