// For tests of the shared-memory transport with nothing above it, and no progress thread.
#pragma once

#include "boot/boot.h"
#include "boot/launcher.h"
#include "core/endpoint.h"
#include "shm/shm.h"
#include "support/check.h"
#include "util/clock.h"
#include <string.h>

static inline void start_bare(vb_packet_handler *receive)
{
    vb_lock();
    vb_watch_open();
    CHECKF(vb_boot_start() && vb_shm_transport.open(receive) && vb_boot_await_job(), "%s",
           vb_failure());
}

// Until a datagram has come or one can be sent, for a millisecond at most.
static inline void await_datagrams(void)
{
    vb_watch_sleep(VB_MILLISECOND);
    vb_watch_serve();
}

static inline void send_delayed_datagrams(void)
{
    while (!vb_shm_transport.is_drained())
        await_datagrams();
}

// The ring must have room.
static inline void send_word(int rank, int64_t word, bool urgent)
{
    struct vb_peer *peer = vb_peer_get(rank);
    CHECK(vb_directory_address(rank));
    void *room = vb_shm_transport.reserve(peer, sizeof word);
    if (!room && vb_shm_transport.poll())
        room = vb_shm_transport.reserve(peer, sizeof word);
    CHECK(room);
    memcpy(room, &word, sizeof word);
    vb_shm_transport.commit(peer, 0, sizeof word, urgent);
}
