// Whom this process lets in, for a transport's handshake. No secret travels there: a call and its
// answer each carry a tag of what they claim, made with the secret in the callee's address.
//
// That secret depends on who holds the address. Our own job has ours, from the launcher. Jobs that
// we have met have a second one, and a port's name has one of that port alone.
#pragma once

#include "boot/directory.h"
#include "util/map.h"

// All that a handshake's message says or implies, with both names, so that its tag fits no other.
struct vb_signed_bytes {
    const char *handshake;
    const void *bytes;
    size_t size;
};

// What a call carries. It travels.
struct vb_proof {
    uint64_t tag;
    union {
        uint64_t port;        // If the tag is made with a port's secret.
        uint64_t callers_tag; // Otherwise: made with the caller's own, for a callee that knows it.
    };
};

struct vb_caller {
    enum { VB_UNTRUSTED, VB_AT_CLOSED_PORT, VB_ADMITTED } admission;
    int id;                  // If it is admitted.
    struct vb_secret secret; // For the answer, unless it is an untrusted caller.
};

// The caller's side. It has the callee's address.
struct vb_proof vb_trust_sign_call(int callee, struct vb_signed_bytes call);
bool vb_trust_check_answer(int callee, struct vb_signed_bytes answer, uint64_t tag);

// The callee's side, which needs no address.
struct vb_caller vb_trust_check_call(struct vb_name from, struct vb_signed_bytes call,
                                     struct vb_proof proof);
uint64_t vb_trust_sign_answer(const struct vb_caller *caller, struct vb_signed_bytes answer);

// The id; or -1, with vb_failure(), if the name is impossible or disagrees with what is known of
// its job.
int vb_trust_id(struct vb_name name);

// Our address as other jobs get it, and as the name of a port holds it.
struct vb_peer_address vb_address_for_other_jobs(void);
struct vb_peer_address vb_address_for_port(uint64_t port);

// The open ports, by their numbers, which are never 0. The values belong to src/comm.
VB_EXTERN struct vb_map vb_open_ports;
