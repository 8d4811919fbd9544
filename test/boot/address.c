// Addresses come back as they were written, and no damage to a port's name gets past its reader.
//
// build: unit
// run: on=host
#include "boot/address.h"
#include "ib/connect.h"
#include "ib/ib.h"
#include "support/random.h"
#include "tcp/address.h"

// From no zero bytes at all to nothing else.
static struct vb_named_address random_address(struct rng *rng)
{
    struct vb_named_address named;
    int64_t zeros = rng_below(rng, 10);
    for (size_t at = 0; at < sizeof named; at++) {
        bool zero = zeros == 9 ? at % 2 : rng_below(rng, 8) < zeros;
        ((uint8_t *)&named)[at] = zero ? 0 : (uint8_t)rng_between(rng, 1, 255);
    }
    char *host = named.address.host_name;
    size_t length = strnlen(host, sizeof named.address.host_name - 1);
    memset(host + length, 0, sizeof named.address.host_name - length);
    named.name.job_size = (int32_t)rng_size(rng, 1000000) + 1;
    named.name.rank = (int32_t)rng_below(rng, named.name.job_size);
    return named;
}

static void damage(struct rng *rng, char *text, size_t room)
{
    size_t length = strlen(text), at = rng_below(rng, (int64_t)length + 1);
    char stray = (char)(rng_one_in(rng, 4) ? rng_between(rng, 1, 255) : rng_between(rng, 'A', 'D'));
    switch (rng_below(rng, 5)) {
    case 0:
        text[at] = '\0';
        break;
    case 1:
        memmove(text + at, text + at + (at < length), length - at);
        break;
    case 2:
        if (length + 2 < room) {
            memmove(text + at + 1, text + at, length - at + 1);
            text[at] = stray;
        }
        break;
    case 3:
        length = at + rng_below(rng, (int64_t)(room - at));
        memset(text + at, stray, length - at);
        text[length] = '\0';
        break;
    default:
        if (at < length)
            text[at] = stray;
    }
}

static void check_bare(const struct vb_peer_address *address)
{
    char text[VB_ADDRESS_TEXT_MAX];
    struct vb_peer_address read;
    vb_address_write_bare(address, text);
    CHECK(vb_address_read_bare(text, &read));
    CHECK_BYTES(&read, address, sizeof read);
    struct vb_packed_address *packed = vb_address_pack(address);
    memset(&read, 1, sizeof read);
    vb_address_unpack(packed, &read);
    CHECK_BYTES(&read, address, sizeof read);
    free(packed);
}

// It fits the MPICH ABI's buffer.
static void check_fullest_address(void)
{
    test_case("a long host name, and no zero in any address");
    struct vb_named_address named;
    char text[VB_ADDRESS_TEXT_MAX];
    memset(&named, 'x', sizeof named);
    vb_own_address = named.address;
    vb_own_address.checks_collectives = true;
    named.address = vb_address_for_port(UINT64_MAX);
    named.address.host_name[sizeof named.address.host_name - 1] = '\0';
    memset((char *)named.address.ib + sizeof(struct vb_ib_peer_address), 0,
           sizeof named.address.ib - sizeof(struct vb_ib_peer_address));
    ((char *)named.address.ib)[offsetof(struct vb_ib_peer_address, rails[3].address.gid)] = 'a';
    memset(named.address.unused, 0, sizeof named.address.unused);
    // As many IP addresses as fit, all of one version.
    for (int version = 4; version <= 6; version += 2) {
        struct vb_tcp_interface interfaces[VB_TCP_ROUTES_MAX];
        for (size_t at = 0; at < LENGTH(interfaces); at++) {
            interfaces[at] = (struct vb_tcp_interface){.ip = vb_tcp_mapped(~0U), .is_chosen = true};
            if (version == 6)
                memset(&interfaces[at].ip, 'x', sizeof interfaces[at].ip);
        }
        vb_tcp_interfaces = (struct vb_tcp_interfaces){interfaces, LENGTH(interfaces)};
        vb_tcp_address_publish(UINT16_MAX);
        for (int has_verbs = 0; has_verbs < 2; has_verbs++) {
            struct vb_named_address both = named;
            memcpy(both.address.tcp, vb_own_address.tcp, sizeof both.address.tcp);
            vb_transports.rdma = has_verbs ? &vb_ib_transport : NULL;
            if (has_verbs)
                vb_ib_shorten_address(&both.address);
            else
                memset(both.address.ib, 0, sizeof both.address.ib);
            vb_tcp_shorten_address(&both.address);
            vb_address_write(&both, text, 256);
            CHECK_LT(strlen(text), 256);
        }
    }
}

int main(void)
{
    struct rng rng = rng_stream(0);
    int64_t rounds = quick_or_full(20000, 500000), refused = 0;
    for (int64_t round = 0; round < rounds; round++) {
        test_case("round %ld", round);
        struct vb_named_address named = random_address(&rng), read;
        if (round % 8 == 0)
            check_bare(&named.address);
        char text[2 * VB_ADDRESS_TEXT_MAX];
        vb_address_write(&named, text, 256);
        CHECK_LT(strlen(text), VB_ADDRESS_TEXT_MAX);
        CHECK(vb_address_read(text, &read));
        size_t kept = strlen(read.address.host_name);
        CHECK(kept == 0 || strlen(text) < 256);
        // A letter less also changes the checksum, whose zeros can move the length by up to 20.
        CHECK(kept == strlen(named.address.host_name) || strlen(text) > 235);
        memset(named.address.host_name + kept, 0, sizeof named.address.host_name - kept);
        CHECK_BYTES(&read, &named, sizeof named);

        for (int64_t faults = rng_between(&rng, 1, 3); faults > 0; faults--)
            damage(&rng, text, sizeof text);
        char *exact = strdup(text); // So that a sanitizer sees a read past its end.
        if (vb_address_read(exact, &read))
            CHECK_BYTES(&read, &named, sizeof named);
        else
            refused++;
        free(exact);
    }
    CHECK_GT(refused, rounds * 9 / 10);

    check_fullest_address();

    test_case("an impossible rank");
    struct vb_named_address named = {.name = {.job = 1, .rank = 4, .job_size = 4}};
    char text[VB_ADDRESS_TEXT_MAX];
    vb_address_write(&named, text, 256);
    CHECK(!vb_address_read(text, &named));
    return 0;
}
