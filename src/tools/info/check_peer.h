// Two hosts that test their link together. Both make the same calls in the same order. Once the
// link is dead, calls return false at once.
#pragma once

#include "mpi.h"
#include "tools/info/check_results.h"

enum { GREETING_TAG = 1, EXCHANGE_TAG, DATA_TAG, RESULTS_TAG };

struct peer {
    const struct fabric *fabric;
    struct link *link;
    int own_end; // In the link's arrays.
    int rank;
};

// Takes an MPI call's result. False if the link is dead.
bool peer_worked(const struct peer *peer, int result);

bool peer_exchange(const struct peer *peer, const void *own, void *theirs, size_t size);

// Whether it holds at both ends of a live link.
bool peer_agrees(const struct peer *peer, bool holds);

// Bytes that no other key gives. `size` is a multiple of 8.
void fill_pattern(void *buffer, size_t size, uint64_t key);

// check_speed.c. `timeout_ns` is how long bare verbs wait for an answer, in nanoseconds.
double time_loopback(const struct vb_ib_facts *facts, int rail, int64_t timeout_ns);
// Each call can only improve the link's figures.
void time_link(const struct peer *peer, int64_t timeout_ns);

// check_protocols.c
void find_what_is_lacking(struct checked_host *host);
void try_protocols(const struct peer *peer, int64_t deadline);
