// A connection starts with a call, its answer and a confirmation, all of fixed size and with the
// tags of boot/trust.h. Those cover a random number from each end, so none serves twice, and the IP
// address that was called, so a stranger at another cannot pass them on.
//
// The caller sends no frame before it has confirmed, and the callee none before it has heard that.
// So until then the caller can hang up, to try another address or to take the peer's own call.
#pragma once

#include "boot/trust.h"
#include "tcp/interfaces.h"
#include "tcp/socket.h"

struct vb_tcp_call {
    struct vb_name from;
    uint64_t serial; // Higher for each call of a process, which has given up its earlier ones.
    uint64_t random;
    struct vb_proof proof;
};
#define VB_TCP_CALL_SIZE sizeof(struct vb_tcp_call)

enum vb_tcp_verdict {
    VB_TCP_WELCOME = 1,
    VB_TCP_LATER,       // The callee is calling too, has no room, or still has the last connection.
    VB_TCP_PORT_CLOSED, // The MPI port by whose secret it was called.
    VB_TCP_GIVEN_UP,    // The callee counts the caller as failed.
};

struct vb_tcp_answer {
    uint64_t verdict, random, tag;
};

// The confirmation is a struct vb_proof.

struct vb_tcp_handshake {
    // What the tags cover. The answer's part is 0 for that of the call.
    struct vb_tcp_transcript {
        struct vb_name from, to;
        struct in6_addr called;
        uint64_t serial, callers_random, verdict, callees_random;
    } transcript;

    union {
        struct vb_tcp_call call;
        struct vb_tcp_answer answer;
        struct vb_proof confirmation;
    } heard;
    size_t heard_size;
};

// Sends a whole message. False with errno.
bool vb_tcp_handshake_say(const struct vb_tcp_socket *socket, const void *message, size_t size);

// Reads on into `heard`, and no further than `size`. Gives 0 once that is there, EAGAIN until
// then, or another errno: EPIPE if the other end has hung up.
int vb_tcp_handshake_hear(struct vb_tcp_handshake *handshake, const struct vb_tcp_socket *socket,
                          size_t size);

// The caller's steps. The second is false if the answer is not the callee's.
struct vb_tcp_call vb_tcp_sign_call(struct vb_tcp_handshake *handshake, int callee,
                                    struct in6_addr called);
bool vb_tcp_check_answer(struct vb_tcp_handshake *handshake, int callee);
struct vb_proof vb_tcp_sign_confirmation(const struct vb_tcp_handshake *handshake, int callee);

// The callee's.
struct vb_caller vb_tcp_check_call(struct vb_tcp_handshake *handshake, struct in6_addr called);
struct vb_tcp_answer vb_tcp_sign_answer(struct vb_tcp_handshake *handshake,
                                        const struct vb_caller *caller,
                                        enum vb_tcp_verdict verdict);
bool vb_tcp_check_confirmation(const struct vb_tcp_handshake *handshake);
