// Finds which ranks share a host where the launcher does not say. Each rank puts its host's
// identity, the first of each group joins its group's into one value, and rank 0 makes the map from
// those. So no rank fetches a key for every other.
#include "boot/boot.h"
#include "boot/host_map.h"
#include "boot/launcher.h"
#include "boot/pmi2.h"
#include "boot/wire.h"
#include "util/map.h"
#include "util/message.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IDENTITY_DIGITS = 16, VALUE_LENGTH = 960, GROUP = VALUE_LENGTH / IDENTITY_DIGITS };
_Static_assert(VALUE_LENGTH < PMI2_MAX_VALLEN, "launchers take it whole");

static bool cannot_read(const char *what)
{
    return vb_fail(
        false, "the launcher has garbled %s. Use \"srun --mpi=pmix\" or Verbatim's mpirun.", what);
}

static int group_size(int first_rank)
{
    return (int)vb_min(GROUP, vb_boot.size - first_rank);
}

static bool get_identities(const char *name, int rank, int count, char value[PMI2_MAX_VALLEN])
{
    return vb_pmi2_get(name, rank, value) &&
           (strlen(value) == (size_t)count * IDENTITY_DIGITS || cannot_read("a host's identity"));
}

// The name tells apart virtual machines that were copied while running.
static bool put_identity(void)
{
    char value[IDENTITY_DIGITS + 1];
    snprintf(value, sizeof value, "%016" PRIx64,
             vb_own_address.host + vb_hash_text(vb_host_name()));
    return vb_pmi2_put("host", vb_boot.rank, value);
}

static bool put_group(void)
{
    char group[VALUE_LENGTH + 1] = "", value[PMI2_MAX_VALLEN];
    for (int index = 0; index < group_size(vb_boot.rank); index++) {
        if (!get_identities("host", vb_boot.rank + index, 1, value))
            return false;
        memcpy(group + (size_t)index * IDENTITY_DIGITS, value, IDENTITY_DIGITS);
    }
    return vb_pmi2_put("hosts", vb_boot.rank, group);
}

// Numbers the hosts in order of their first ranks, which makes for a short map.
static bool get_groups(int *host_of_rank)
{
    struct vb_map first_ranks = {0};
    char group[PMI2_MAX_VALLEN];
    int rank = 0;
    for (int count = 0; rank < vb_boot.size; rank++) {
        if (rank % GROUP == 0 && !get_identities("hosts", rank, group_size(rank), group))
            break;
        struct vb_key identity;
        _Static_assert(sizeof identity == IDENTITY_DIGITS, "the digits are the key");
        memcpy(&identity, group + (size_t)(rank % GROUP) * IDENTITY_DIGITS, sizeof identity);
        int *first = vb_map_get_or_put(&first_ranks, identity, &host_of_rank[rank]);
        host_of_rank[rank] = first == &host_of_rank[rank] ? count++ : *first;
    }
    vb_map_clear(&first_ranks);
    return rank == vb_boot.size;
}

static bool put_map(const int *host_of_rank)
{
    char *map = vb_host_map_text(host_of_rank, vb_boot.size), piece[VALUE_LENGTH + 1];
    bool good = true;
    for (size_t at = 0, length = strlen(map); good && at < length; at += VALUE_LENGTH) {
        snprintf(piece, sizeof piece, "%.*s", VALUE_LENGTH, map + at);
        good = vb_pmi2_put("map", (int)(at / VALUE_LENGTH), piece);
    }
    free(map);
    return good;
}

static bool is_whole(struct vb_buffer *map)
{
    size_t length = vb_buffer_size(map);
    return length >= 2 && strcmp(vb_buffer_text(map) + length - 2, "))") == 0;
}

static bool get_map(int *host_of_rank)
{
    struct vb_buffer map = {0};
    char piece[PMI2_MAX_VALLEN];
    for (int number = 0; !is_whole(&map) && vb_pmi2_get("map", number, piece); number++)
        vb_buffer_print(&map, "%s", piece);
    bool good =
        is_whole(&map) && (vb_host_map_parse(vb_buffer_text(&map), host_of_rank, vb_boot.size) ||
                           cannot_read("the map of hosts"));
    vb_buffer_free(&map);
    return good;
}

bool vb_pmi2_exchange_hosts(int *host_of_rank)
{
    if (!put_identity() || !vb_pmi2_fence())
        return false;
    if ((vb_boot.rank % GROUP == 0 && !put_group()) || !vb_pmi2_fence())
        return false;
    if (vb_boot.rank == 0)
        return get_groups(host_of_rank) && put_map(host_of_rank) && vb_pmi2_fence();
    return vb_pmi2_fence() && get_map(host_of_rank);
}
