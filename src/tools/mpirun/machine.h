// The processors that mpirun may use on a host, and the cores, caches and sockets that they form.
#pragma once

#include "boot/wire.h"

enum level {
    LEVEL_HOST,
    LEVEL_SOCKET,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_THREAD,
    LEVEL_COUNT
};

extern const char *const level_names[LEVEL_COUNT]; // As on the command line.

// The processors are in hwloc's logical order, where those of any object are consecutive.
struct machine {
    int count;
    struct processor {
        int number;            // The kernel's.
        int ends[LEVEL_COUNT]; // Where its object of each level ends; 0 if it is in none.
    } * processors;
};

// Some consecutive processors. With `end` 0, none.
struct span {
    int first, end;
};

static inline struct span machine_span(const struct machine *machine)
{
    return (struct span){0, machine->count};
}

// The first object of a level that has any of these processors, cut down to them.
struct span machine_first_object(const struct machine *machine, enum level level,
                                 struct span within);

#define EACH_OBJECT(object, machine, level, within)                                                \
    for (struct span object = machine_first_object(machine, level, within); (object).end;          \
         (object) =                                                                                \
             machine_first_object(machine, level, (struct span){(object).end, (within).end}))

int machine_count(const struct machine *machine, enum level level, struct span within);
struct span machine_object(const struct machine *machine, enum level level, struct span within,
                           int index);

// This host, within our affinity. It is read once.
const struct machine *machine_own(void);

// As its count of processors, but without the cost of reading it.
int machine_own_processors(void);

// False where hwloc has been told to describe another machine.
bool machine_own_is_real(void);

void machine_put(struct vb_bytes *message, const struct machine *machine);

// Equal hosts share one, which is never freed. NULL if the message is bad.
const struct machine *machine_get(struct vb_reader *message);
