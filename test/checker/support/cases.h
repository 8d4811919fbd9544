// For programs of mistakes: `PROGRAM wrong|right [CASE...]` runs those cases, or all. Each case has
// its mistake only if `wrong` is set, and is otherwise its right twin.
#pragma once

#include "support/mpi_check.h"

#define WORLD MPI_COMM_WORLD
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

struct mistake {
    const char *name;
    void (*run)(void);
};

static bool wrong;
static int rank, size, next, previous;

static int run_cases(int argc, char **argv, const struct mistake *cases, size_t count)
{
    int provided;
    MPI_Init_thread(&argc, &argv, getenv("WITH_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    CHECK(argc > 1);
    wrong = strcmp(argv[1], "wrong") == 0;
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    int found = 0;
    for (const struct mistake *each = cases; each < cases + count; each++) {
        bool is_chosen = argc == 2;
        for (int at = 2; at < argc; at++)
            is_chosen |= strcmp(argv[at], each->name) == 0;
        if (is_chosen && found++)
            MPI_Barrier(WORLD);
        if (is_chosen)
            each->run();
    }
    CHECK(argc == 2 || found == argc - 2);
    MPI_Finalize();
    if (rank == 0)
        puts("finished");
    return 0;
}
