// A published address is short, and the directory keeps a peer's in little room, however it is
// used.
//
// build: static
// run: ranks=2 on=shm,tcp
// run: ranks=2 on=mixed device=mlx5
#include "boot/boot.h"
#include "boot/directory.h"
#include "support/growth.h"
#include "support/mpi_check.h"
#include "support/random.h"
#include "util/watch.h"

enum { PEERS = 4000 };

static struct vb_peer_address address_of(int rank)
{
    struct vb_peer_address address = vb_own_address;
    address.secret += (uint64_t)rank;
    return address;
}

static void check_lookups(struct rng *rng)
{
    const struct vb_peer_address *held[200];
    int ranks[LENGTH(held)], count = (int)rng_between(rng, 1, LENGTH(held));
    for (int at = 0; at < count; at++)
        held[at] = vb_directory_known_address(ranks[at] = 2 + (int)rng_below(rng, PEERS));
    for (int at = 0; at < count; at++) {
        struct vb_peer_address expected = address_of(ranks[at]);
        CHECK_BYTES(held[at], &expected, sizeof expected);
    }
    vb_watch_serve();
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    char text[VB_ADDRESS_TEXT_MAX];
    struct vb_peer_address own = vb_own_address;
    strncpy(own.host_name, "node0001", sizeof own.host_name);
    vb_address_write_bare(&own, text);
    CHECK_LT(strlen(text), 256);
    CHECK_OK(MPI_Finalize());

    vb_lock();
    vb_boot.size += PEERS;
    int64_t before = (int64_t)heap_in_use();
    for (int rank = 2; rank < vb_boot.size; rank++) {
        struct vb_peer_address address = address_of(rank);
        vb_directory_set_address(rank, &address);
    }
    struct rng rng = rng_stream(0);
    for (int round = 0; round < 200; round++)
        check_lookups(&rng);
    int64_t each = ((int64_t)heap_in_use() - before) / PEERS;
    vb_boot.size -= PEERS;
    vb_unlock();
    printf("%zu characters, %ld bytes for each peer\n", strlen(text), each);
    CHECK_LT(each, (int64_t)sizeof own * 3 / 4);
    return 0;
}
