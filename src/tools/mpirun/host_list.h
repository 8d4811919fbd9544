// Lists of hosts, as users and schedulers write them. Failures return false with vb_failure().
#pragma once

#include "tools/mpirun/core_list.h"
#include "util/map.h"

enum { MOST_RANKS = 1 << 24, MOST_HOSTS = 1 << 17 };

struct host_list {
    struct host_entry {
        char *name;
        int slots;      // A host named without a number has one for each time it is named.
        int most_slots; // 0 if there is no limit.
        struct core_list *processors; // For its ranks in turn, or NULL.
    } * entries;
    int count;
    bool is_counted;                // Some host has a number, or is named twice.
    int *sequence, sequence_length; // The entries, each time that one is named.
    struct vb_map by_name;
    struct core_list **bindings; // Those of the entries, which may share one.
    int binding_count;
};

// "a,b:4,n[01-04]"
bool host_list_parse(struct host_list *list, const char *text);

// Open MPI's "a slots=4" and Hydra's "a:4", one host a line.
bool host_list_read(struct host_list *list, const char *path);

// Slurm's "4(x2),3", for the hosts already listed.
bool host_list_set_slurm_slots(struct host_list *list, const char *text);

void host_list_free(struct host_list *list);

bool host_name_check(const char *name);

// The same for all spellings of a host. The caller frees it.
char *host_key(const char *name);

// A whole number from 1 to MOST_RANKS, or 0.
int parse_count(const char *text);

// A whole number below MOST_RANKS, or -1.
int parse_index(const char *text);

// Makes room for one more, in an array that only this has ever grown.
void *array_grown(void *array, int count, size_t size);
