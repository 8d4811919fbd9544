#include "tools/info/check_peer.h"
#include <stdio.h>
#include <string.h>

bool peer_worked(const struct peer *peer, int result)
{
    struct link *link = peer->link;
    if (result != MPI_SUCCESS && !link->is_dead) {
        char cause[MPI_MAX_ERROR_STRING];
        MPI_Error_string(result, cause, &(int){0});
        snprintf(link->cause, sizeof link->cause, "%.*s", (int)sizeof link->cause - 1, cause);
        link->is_dead = true;
    }
    return !link->is_dead;
}

bool peer_exchange(const struct peer *peer, const void *own, void *theirs, size_t size)
{
    return !peer->link->is_dead &&
           peer_worked(peer, MPI_Sendrecv(own, (int)size, MPI_BYTE, peer->rank, EXCHANGE_TAG,
                                          theirs, (int)size, MPI_BYTE, peer->rank, EXCHANGE_TAG,
                                          MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

bool peer_agrees(const struct peer *peer, bool holds)
{
    bool holds_there;
    return peer_exchange(peer, &holds, &holds_there, sizeof holds) && holds && holds_there;
}

void fill_pattern(void *buffer, size_t size, uint64_t key)
{
    for (size_t at = 0; at < size; at += sizeof key) {
        uint64_t word = ((key << 32) + at + 1) * 0x9e3779b97f4a7c15;
        word ^= word >> 29;
        memcpy((char *)buffer + at, &word, sizeof word);
    }
}
