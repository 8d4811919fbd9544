// Windows of every flavour behind one interface, for the one-sided tests.
#pragma once

#include "support/mpi_check.h"
#include <signal.h>

enum flavor { CREATE, ALLOCATE, DYNAMIC, SHARED };
static const char *const flavor_names[] = {"create", "allocate", "dynamic", "shared"};

struct window {
    MPI_Win win;
    enum flavor flavor;
    char *base;
    MPI_Aint *bases; // Of a dynamic window: each rank's.
    MPI_Aint *units;
};

// How MPI is told of memory from MPI_Alloc_mem. memory_kinds.c has its own.
void *address_for_mpi(void *buffer);
__attribute__((weak)) void *address_for_mpi(void *buffer)
{
    return buffer;
}

// How many of the flavours, from the first, MPI_COMM_WORLD can have.
static inline int flavor_count(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    bool is_one_host = size_of(host) == size_of(MPI_COMM_WORLD);
    MPI_Comm_free(&host);
    return is_one_host ? SHARED + 1 : SHARED;
}

// Collective over MPI_COMM_WORLD. The memory is zeroed, and errors return.
static inline struct window window_make(enum flavor flavor, MPI_Aint size, int unit, MPI_Info info)
{
    struct window window = {.flavor = flavor};
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Aint address = 0, own_unit = flavor == DYNAMIC ? 1 : unit;
    if (flavor == CREATE || flavor == DYNAMIC)
        CHECK_OK(MPI_Alloc_mem(size, MPI_INFO_NULL, &window.base));
    void *base = address_for_mpi(window.base);
    if (flavor == CREATE) {
        CHECK_OK(MPI_Win_create(base, size, unit, info, world, &window.win));
    } else if (flavor == ALLOCATE) {
        CHECK_OK(MPI_Win_allocate(size, unit, info, world, &window.base, &window.win));
    } else if (flavor == SHARED) {
        CHECK_OK(MPI_Win_allocate_shared(size, unit, info, world, &window.base, &window.win));
    } else {
        CHECK_OK(MPI_Win_create_dynamic(info, world, &window.win));
        CHECK_OK(MPI_Win_attach(window.win, base, size));
        MPI_Get_address(base, &address);
    }
    memset(window.base, 0, size);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    window.bases = test_alloc(size_of(world) * sizeof(MPI_Aint));
    window.units = test_alloc(size_of(world) * sizeof(MPI_Aint));
    MPI_Allgather(&address, 1, MPI_AINT, window.bases, 1, MPI_AINT, world);
    MPI_Allgather(&own_unit, 1, MPI_AINT, window.units, 1, MPI_AINT, world);
    return window;
}

// The displacement of a byte, whose offset is a multiple of that rank's unit.
static inline MPI_Aint window_at(const struct window *window, int rank, MPI_Aint offset)
{
    return window->bases[rank] + offset / window->units[rank];
}

static inline void window_free_expecting(struct window *window, int class)
{
    CHECK_CLASS(MPI_Win_free(&window->win), class);
    CHECK(window->win == MPI_WIN_NULL);
    if (window->flavor == CREATE || window->flavor == DYNAMIC)
        CHECK_OK(MPI_Free_mem(window->base));
    free(window->bases);
    free(window->units);
}

static inline void window_free(struct window *window)
{
    window_free_expecting(window, MPI_SUCCESS);
}

static inline MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

// Whether windows over MPI_COMM_WORLD give 64-bit integers to the adapters.
static inline bool uses_nic_atomics(MPI_Win win)
{
    MPI_Info info;
    char value[8] = "";
    int length = sizeof value, found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "verbatim_atomics", &length, value, &found);
    MPI_Info_free(&info);
    return strcmp(value, "nic") == 0;
}

static inline int pid_of(int owner)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, owner, MPI_COMM_WORLD);
    // Rank 0 may kill it next, and must know that all have left the broadcast.
    MPI_Reduce(&pid, &(int){0}, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
    return pid;
}

static inline void stop(int pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    CHECK_EQ(kill(pid, SIGSTOP), 0);
    for (; state != 'T'; usleep(1000)) {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}
