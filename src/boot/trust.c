#include "boot/trust.h"
#include "boot/boot.h"
#include "util/diagnostic.h"

enum role { CALL, CALLER, ANSWER };

struct vb_map vb_open_ports;

static struct vb_secret secret_for_other_jobs(void)
{
    return vb_secret_derive(vb_own_address.key, "other jobs", 0);
}

// Derived, so that a caller can still be told, believably, that the port is closed.
static struct vb_secret secret_of_port(uint64_t port)
{
    return vb_secret_derive(vb_own_address.key, "port", port);
}

struct vb_peer_address vb_address_for_other_jobs(void)
{
    struct vb_peer_address address = vb_own_address;
    address.key = secret_for_other_jobs();
    return address;
}

struct vb_peer_address vb_address_for_port(uint64_t port)
{
    struct vb_peer_address address = vb_own_address;
    address.key = secret_of_port(port);
    address.port = port;
    address.secret = address.secret_at = address.settings_digest = 0;
    address.checks_collectives = address.checks_settings = address.checks_program = address.lack =
        0;
    return address;
}

static uint64_t tag_of(struct vb_signed_bytes signed_bytes, enum role role, struct vb_secret secret)
{
    return vb_siphash(vb_secret_derive(secret, signed_bytes.handshake, role), signed_bytes.bytes,
                      signed_bytes.size);
}

struct vb_proof vb_trust_sign_call(int callee, struct vb_signed_bytes call)
{
    const struct vb_peer_address *address = vb_directory_known_address(callee);
    struct vb_proof proof = {tag_of(call, CALL, address->key), .port = address->port};
    if (!address->port)
        proof.callers_tag = tag_of(call, CALLER, secret_for_other_jobs());
    return proof;
}

bool vb_trust_check_answer(int callee, struct vb_signed_bytes answer, uint64_t tag)
{
    const struct vb_peer_address *address = vb_directory_known_address(callee);
    return address && tag == tag_of(answer, ANSWER, address->key);
}

uint64_t vb_trust_sign_answer(const struct vb_caller *caller, struct vb_signed_bytes answer)
{
    return tag_of(answer, ANSWER, caller->secret);
}

int vb_trust_id(struct vb_name name)
{
    if (vb_name_is_possible(name)) {
        int first = vb_directory_id((struct vb_name){name.job, 0, name.job_size});
        if (vb_directory_name(first).job_size == name.job_size)
            return first + name.rank;
    }
    return vb_fail(-1, "rank %d of %d does not agree with what is known of its job.", name.rank,
                   name.job_size);
}

// Any name may come from a job that we have not met. One whose secret we know must show that too.
static bool may_be(int id, struct vb_signed_bytes call, struct vb_proof proof)
{
    if (id < vb_boot.size)
        return id >= 0 && id != vb_boot.rank;
    const struct vb_peer_address *address = vb_directory_known_address(id);
    return !address || address->port || proof.callers_tag == tag_of(call, CALLER, address->key);
}

struct vb_caller vb_trust_check_call(struct vb_name from, struct vb_signed_bytes call,
                                     struct vb_proof proof)
{
    const struct vb_caller unknown = {.admission = VB_UNTRUSTED};
    bool is_of_own_job = from.job == vb_boot.job;
    struct vb_secret secret = is_of_own_job ? vb_own_address.key : secret_for_other_jobs();
    if (proof.tag != tag_of(call, CALL, secret)) {
        secret = secret_of_port(proof.port);
        if (is_of_own_job || proof.tag != tag_of(call, CALL, secret))
            return unknown;
        if (!vb_map_get(&vb_open_ports, vb_key(proof.port)))
            return (struct vb_caller){VB_AT_CLOSED_PORT, .secret = secret};
    }
    int id = vb_trust_id(from);
    return may_be(id, call, proof) ? (struct vb_caller){VB_ADMITTED, id, secret} : unknown;
}
