// Which secret lets a caller in under which name, and what a port's name gives away.
//
// build: unit
// run: ranks=2 on=shm
#include "boot/trust.h"
#include "boot/address.h"
#include "boot/boot.h"
#include "comm/make.h"
#include "comm/packets.h"
#include "comm/port.h"
#include "core/endpoint.h"
#include "p2p/p2p.h"
#include "support/check.h"
#include "util/clock.h"

static const struct vb_signed_bytes claim = {"test", "all that is claimed", 19};

// Signs as one who holds `address` of this very process, and has this process's own secret.
static int standing_of(struct vb_name name, struct vb_peer_address address)
{
    int callee = vb_directory_id((struct vb_name){vb_boot.job + 1, 0, 1});
    vb_directory_set_address(callee, &address);
    struct vb_proof proof = vb_trust_sign_call(callee, claim);
    struct vb_caller caller = vb_trust_check_call(name, claim, proof);
    if (caller.admission != VB_UNTRUSTED) {
        CHECK(vb_trust_check_answer(callee, claim, vb_trust_sign_answer(&caller, claim)));
        CHECK(!vb_trust_check_answer(callee, claim, proof.tag)); // A call sent back.
    }
    struct vb_signed_bytes elsewhere = {"another", claim.bytes, claim.size};
    CHECK_EQ(vb_trust_check_call(name, elsewhere, proof).admission, VB_UNTRUSTED);
    return caller.admission;
}

static struct vb_peer_address open_port(char *name)
{
    struct vb_named_address named;
    vb_port_open(name);
    CHECK(vb_address_read(name, &named));
    return named.address;
}

static bool introduce(struct vb_name name, struct vb_peer_address address)
{
    address.host++;
    return vb_leaders_add_address(vb_directory_id(name), &address);
}

// A peer that has a connection already must show the port's secret too.
static void check_request(struct vb_peer_address address, const char *outcome)
{
    char name[MPI_MAX_PORT_NAME];
    vb_address_write(&(struct vb_named_address){vb_directory_name(vb_boot.rank), address}, name,
                     256);
    struct vb_group *self = vb_group_regular(1, vb_boot.rank, 1, NULL);
    struct vb_comm *alone = vb_comm_new(self, NULL, &vb_errors_are_fatal);
    vb_comm_open(alone, vb_context_new());
    CHECK_EQ(vb_port_connect(name, VB_SECOND / 4, alone).error, MPI_ERR_PORT);
    CHECK_CONTAINS(vb_failure(), outcome);
    vb_comm_release(alone);
    vb_group_release(self);
}

int main(void)
{
    vb_port_listen();
    vb_lock();
    CHECK(vb_boot_start() && vb_p2p_start() == MPI_SUCCESS);
    char name[MPI_MAX_PORT_NAME], second_name[MPI_MAX_PORT_NAME];
    struct vb_peer_address port = open_port(name), second = open_port(second_name);
    struct vb_peer_address met = vb_address_for_other_jobs(), another = met;
    another.key = vb_secret_new();

    test_case("a port's name holds no other secret");
    uint64_t others[] = {vb_own_address.secret,
                         vb_own_address.key.words[0],
                         vb_own_address.key.words[1],
                         met.key.words[0],
                         met.key.words[1],
                         second.key.words[0]};
    for (size_t at = 0; at < VB_LENGTH(others); at++)
        CHECK(!memmem(&port, sizeof port, &others[at], sizeof *others));

    test_case("a rank of our own job");
    struct vb_name same_job = {vb_boot.job, 1 - vb_boot.rank, 2};
    CHECK_EQ(standing_of(same_job, vb_own_address), VB_ADMITTED);
    CHECK_EQ(standing_of(same_job, port), VB_UNTRUSTED);
    CHECK_EQ(standing_of(same_job, met), VB_UNTRUSTED);
    CHECK_EQ(standing_of(vb_directory_name(vb_boot.rank), vb_own_address), VB_UNTRUSTED);
    CHECK_EQ(standing_of((struct vb_name){vb_boot.job, 2, 3}, vb_own_address), VB_UNTRUSTED);

    test_case("a newcomer");
    struct vb_name newcomer = {vb_boot.job + 2, 1, 2};
    CHECK_EQ(standing_of(newcomer, port), VB_ADMITTED);
    CHECK_EQ(standing_of(newcomer, met), VB_ADMITTED);
    CHECK_EQ(standing_of(newcomer, another), VB_UNTRUSTED);
    CHECK_EQ(standing_of((struct vb_name){newcomer.job, 2, 3}, port), VB_UNTRUSTED);
    CHECK_EQ(standing_of((struct vb_name){newcomer.job, -1, 2}, port), VB_UNTRUSTED);

    test_case("processes that we have met");
    struct vb_name itself = {vb_boot.job + 3, 0, 2}, somebody_else = {vb_boot.job + 3, 1, 2};
    CHECK(introduce(itself, met) && introduce(somebody_else, another));
    CHECK(!introduce(somebody_else, met));
    CHECK(introduce(itself, port)); // That changes nothing.
    CHECK_EQ(standing_of(itself, met), VB_ADMITTED);
    CHECK_EQ(standing_of(somebody_else, met), VB_UNTRUSTED);
    CHECK_EQ(standing_of(somebody_else, port), VB_UNTRUSTED);

    test_case("connecting");
    check_request(port, "did not call MPI_Comm_accept");
    struct vb_peer_address mixed = port;
    mixed.key = second.key;
    check_request(mixed, "has closed the port");

    test_case("a closed port");
    CHECK_EQ(vb_port_close(name), MPI_SUCCESS);
    CHECK_EQ(standing_of(newcomer, port), VB_AT_CLOSED_PORT);
    CHECK_EQ(standing_of(newcomer, second), VB_ADMITTED);
    port.port = second.port;
    CHECK_EQ(standing_of(newcomer, port), VB_UNTRUSTED);
    return 0;
}
