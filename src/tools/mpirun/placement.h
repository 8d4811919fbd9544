// Which host each rank of a job gets (placement.c), which processors there (processors.c), and
// which number (ranking.c). Failures return false with vb_failure().
#pragma once

#include "tools/mpirun/controller.h"

struct placed_rank {
    struct host *host;
    const struct mapping *mapping;
    int host_order;      // In its program's list.
    int first_processor; // Of those that it has claimed; negative if it has claimed none.
    char *processors;    // As in "0-3"; NULL if it is not bound.
    bool wants_share;    // Of what the host's other ranks leave.
};

struct placement {
    struct placed_rank *ranks;
    int count;
};

// The hosts for programs that name none. If the list is empty, the scheduler's, or else this one.
void placement_use_hosts(struct host_list *list);
int placement_universe_size(void);

// Whether it may be placed on another host than that of `parent`, which NULL puts on this one.
bool placement_may_leave(const struct command *command, const struct rank *parent);

// Also sets each command's `placed`. If hosts_are_surveyed() is false afterwards, the result rests
// on a guess, be it a failure or not: call it again when that is true.
bool placement_make(struct placement *placement, struct command *commands, int count);
void placement_free(struct placement *placement);

// processors.c

// How many objects of a level the mapping may use on the host.
bool processors_count(struct host *host, const struct mapping *mapping, enum level level,
                      int *count);
enum level processors_core_level(const struct mapping *mapping);

// Binds a rank whose host and mapping are set. `list` outranks the mapping, and may be NULL.
enum claim_result { CLAIM_MADE, CLAIM_NO_ROOM, CLAIM_IMPOSSIBLE };
enum claim_result processors_claim(struct placed_rank *rank, const struct core_list *list);

// Binds those that want a share, unless all do: then their agents need no help.
bool processors_share_out(struct placement *placement);

// ranking.c: puts one program's ranks in the order that --rank-by asks for.
bool ranking_reorder(struct placed_rank *ranks, int count);
