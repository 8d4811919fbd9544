#include "tcp/handshake.h"
#include "boot/boot.h"
#include "boot/common.h"
#include <errno.h>

bool vb_tcp_handshake_say(const struct vb_tcp_socket *socket, const void *message, size_t size)
{
    errno = ENOBUFS; // An empty socket takes so little whole, or not at all.
    return send(socket->fd, message, size, MSG_NOSIGNAL) == (ssize_t)size;
}

int vb_tcp_handshake_hear(struct vb_tcp_handshake *handshake, const struct vb_tcp_socket *socket,
                          size_t size)
{
    ssize_t more = recv(socket->fd, (char *)&handshake->heard + handshake->heard_size,
                        size - handshake->heard_size, 0);
    if (more <= 0)
        return more == 0 || errno == ECONNRESET ? EPIPE : errno;
    handshake->heard_size = (handshake->heard_size + more) % size;
    return handshake->heard_size ? EAGAIN : 0;
}

static struct vb_signed_bytes covered(const struct vb_tcp_handshake *handshake, bool confirms)
{
    return (struct vb_signed_bytes){confirms ? "tcp confirmation" : "tcp", &handshake->transcript,
                                    sizeof handshake->transcript};
}

struct vb_tcp_call vb_tcp_sign_call(struct vb_tcp_handshake *handshake, int callee,
                                    struct in6_addr called)
{
    static uint64_t calls;
    struct vb_tcp_call call = {vb_directory_name(vb_boot.rank), ++calls,
                               .random = vb_random_word()};
    handshake->transcript = (struct vb_tcp_transcript){call.from, vb_directory_name(callee), called,
                                                       call.serial, .callers_random = call.random};
    call.proof = vb_trust_sign_call(callee, covered(handshake, false));
    return call;
}

bool vb_tcp_check_answer(struct vb_tcp_handshake *handshake, int callee)
{
    const struct vb_tcp_answer *answer = &handshake->heard.answer;
    handshake->transcript.verdict = answer->verdict;
    handshake->transcript.callees_random = answer->random;
    return vb_trust_check_answer(callee, covered(handshake, false), answer->tag);
}

struct vb_proof vb_tcp_sign_confirmation(const struct vb_tcp_handshake *handshake, int callee)
{
    return vb_trust_sign_call(callee, covered(handshake, true));
}

struct vb_caller vb_tcp_check_call(struct vb_tcp_handshake *handshake, struct in6_addr called)
{
    const struct vb_tcp_call *call = &handshake->heard.call;
    handshake->transcript =
        (struct vb_tcp_transcript){call->from, vb_directory_name(vb_boot.rank), called,
                                   call->serial, .callers_random = call->random};
    return vb_trust_check_call(call->from, covered(handshake, false), call->proof);
}

struct vb_tcp_answer vb_tcp_sign_answer(struct vb_tcp_handshake *handshake,
                                        const struct vb_caller *caller, enum vb_tcp_verdict verdict)
{
    struct vb_tcp_answer answer = {verdict, .random = vb_random_word()};
    handshake->transcript.verdict = verdict;
    handshake->transcript.callees_random = answer.random;
    answer.tag = vb_trust_sign_answer(caller, covered(handshake, false));
    return answer;
}

// An MPI port that has been closed since the answer changes nothing.
bool vb_tcp_check_confirmation(const struct vb_tcp_handshake *handshake)
{
    return vb_trust_check_call(handshake->transcript.from, covered(handshake, true),
                               handshake->heard.confirmation)
               .admission != VB_UNTRUSTED;
}
