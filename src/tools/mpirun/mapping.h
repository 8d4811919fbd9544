// Where the user wants a program's ranks, and the options that say so.
#pragma once

#include "tools/mpirun/rankfile.h"

struct mapping {
    // -ppn, --map-by and --rankfile. A program that has any of them inherits none.
    struct map_rule {
        enum { BY_SLOT, BY_NODE, BY_SPAN, IN_SEQUENCE } order;
        enum level object; // LEVEL_HOST if none is named.
        int per_host, per_object;
        bool goes_round; // Hydra's -ppn is no limit: when each host has so many, it starts again.
        int cores;       // PE=N
        int objects;     // Hydra's -map-by OBJECT:N
        struct rankfile *rankfile;
        char *sequence_file;   // Until it has been read.
        bool is_own;           // Not inherited.
        bool is_from_variable; // Other options add to it, and only --map-by replaces it.
    } map;

    struct bind_rule {
        enum { BIND_AUTO, BIND_NONE, BIND_TO_OBJECT } kind;
        enum level object;
        int objects;                  // Hydra's -bind-to OBJECT:N
        struct core_list *processors; // Hydra's -bind-to user:LIST
        bool is_optional;             // A host that lacks the object binds nothing.
    } bind;

    struct rank_rule {
        enum { RANK_AS_MAPPED, RANK_BY_FILLING, RANK_IN_TURN, RANK_BY_SPAN } kind;
        enum level object; // LEVEL_COUNT for that of --map-by.
    } rank;

    const char *cpu_list;
    bool is_ordered;
    struct core_list *usable, *one_each; // Both from `cpu_list`; the second if it is ordered.

    bool counts_threads; // Where cores would be counted.
    bool avoids_local_host, may_overload;
    enum { OVERSUBSCRIBE_UNSAID, OVERSUBSCRIBE_ALLOWED, OVERSUBSCRIBE_REFUSED } oversubscribe;
};

// The program whose options are being read.
extern struct mapping typed_mapping;

// Each takes an option's values, and exits after a mistake.
void mapping_take_per_host(char **values);
void mapping_take_most_per_host(char **values);
void mapping_take_one_per_host(char **values);
void mapping_take_per_socket(char **values);
void mapping_take_by_node(char **values);
void mapping_take_by_slot(char **values);
void mapping_take_cores(char **values);
void mapping_take_map_by(char **values);
void mapping_take_bind_to(char **values);
void mapping_take_rank_by(char **values);
void mapping_take_rankfile(char **values);
void mapping_take_cpu_list(char **values);
void mapping_take_oversubscribe(char **values);
void mapping_take_no_oversubscribe(char **values);

// After a program's last option: exits if they contradict each other.
void mapping_finish(void);
