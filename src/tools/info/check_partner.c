#include "tools/info/check_partner.h"
#include <stdio.h>
#include <string.h>

bool partner_worked(const struct partner *partner, int result)
{
    struct link *link = partner->link;
    if (result != MPI_SUCCESS && !link->is_dead) {
        char cause[MPI_MAX_ERROR_STRING];
        MPI_Error_string(result, cause, &(int){0});
        snprintf(link->cause, sizeof link->cause, "%.*s", (int)sizeof link->cause - 1, cause);
        link->is_dead = true;
    }
    return !link->is_dead;
}

bool partner_exchange(const struct partner *partner, const void *own, void *theirs, size_t size)
{
    return !partner->link->is_dead &&
           partner_worked(partner,
                          MPI_Sendrecv(own, (int)size, MPI_BYTE, partner->rank, EXCHANGE_TAG,
                                       theirs, (int)size, MPI_BYTE, partner->rank, EXCHANGE_TAG,
                                       MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

bool partner_agrees(const struct partner *partner, bool holds)
{
    bool holds_there;
    return partner_exchange(partner, &holds, &holds_there, sizeof holds) && holds && holds_there;
}

void fill_pattern(void *buffer, size_t size, uint64_t key)
{
    for (size_t at = 0; at < size; at += sizeof key) {
        uint64_t word = ((key << 32) + at + 1) * 0x9e3779b97f4a7c15;
        word ^= word >> 29;
        memcpy((char *)buffer + at, &word, sizeof word);
    }
}
