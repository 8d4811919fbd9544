// A job's addresses, as far as mpirun or an agent knows them. They travel down the tree in blocks
// of consecutive ranks, and no block is asked for twice on one connection.
#pragma once

#include "tools/mpirun/branch.h"

struct address_book {
    int job, size;
    struct vb_map blocks;
};

// "" stands for a rank that has ended without one. The first word on a rank counts.
void addresses_add(struct address_book *book, int rank, const char *address);
const char *addresses_find(const struct address_book *book, int rank); // NULL if unknown.

// The branch gets what is known of the rank's block, and the rest as it is added.
void addresses_subscribe(struct address_book *book, int rank, struct branch *branch);

// True only once for each block, and only if it is incomplete.
bool addresses_must_fetch(struct address_book *book, int rank);

// Sends what is due to subscribers, in all books.
void addresses_send_news(void);

void addresses_clear(struct address_book *book);
