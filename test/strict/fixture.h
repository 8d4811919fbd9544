// Two queue pairs of one process that talk to each other, in plain verbs, and scenarios that each
// run in a process of their own. A scenario may change the fixture's fields between its steps.
#pragma once

#include "support/check.h"
#include <errno.h>
#include <infiniband/verbs.h>

#define DEPTH 8
#define AREA ((size_t)1 << 16)
#define QKEY 0x1234
#define ALL_RIGHTS                                                                                 \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |                   \
     IBV_ACCESS_REMOTE_ATOMIC)

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_qp_init_attr init;
    uint64_t operations; // With any, the queue pair is an extended one.
    struct ibv_qp_attr attr;
    unsigned char *bytes; // AREA of them.
    struct ibv_mr *mr;
    struct ibv_sge sge[4];
    struct ibv_send_wr wr;
};

extern struct ibv_context *context;
extern struct ibv_pd *pd, *queue_pd; // The same, unless there is a thread domain.
extern struct ibv_comp_channel *channel;
extern struct ibv_port_attr port;
extern struct end near, far;

// Up to the queue pairs' `init` and `attr`.
void fixture_open(void);
struct ibv_qp *fixture_try_create(struct end *end);
void fixture_create(void);
void fixture_move(struct end *end, enum ibv_qp_state state);
// Does whichever of the steps above have not been done, up to RTS.
void fixture_connect(void);
void fixture_connect_datagrams(void);
struct ibv_srq *fixture_share_receives(void);
// False if the device has none.
bool fixture_use_thread_domain(void);
void fixture_close(void);

void *map_pages(size_t size);
// Fills near.wr with a signalled request between the starts of the two ends' bytes.
struct ibv_send_wr *prepare(enum ibv_wr_opcode opcode, uint32_t length);
void post(void);
void post_receive(uint32_t length);
struct ibv_wc await(struct end *end);
void complete(enum ibv_wr_opcode opcode, uint32_t length);
struct ibv_async_event await_event(void);

struct scenario {
    const char *name;
    void (*play)(void);
    const char *settings; // "NAME=value NAME=value"
    const char *rule;     // That it must be stopped for. Or else it must pass.
};

#define SHOWS(function, settings)                                                                  \
    {                                                                                              \
#function, function, settings, NULL                                                        \
    }

void play_scenarios(const struct scenario *scenarios, size_t count);
