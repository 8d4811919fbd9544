// For tests whose threads each do the same on a communicator of their own.
#pragma once

#include "pair.h"
#include <pthread.h>

#define CREW 6

static MPI_Comm comms[CREW];

static inline void make_comms(MPI_Comm parent)
{
    for (int at = 0; at < CREW; at++)
        CHECK_OK(MPI_Comm_dup(parent, &comms[at]));
}

static inline void free_comms(void)
{
    for (int at = 0; at < CREW; at++)
        CHECK_OK(MPI_Comm_free(&comms[at]));
}

static inline MPI_Comm with_no_any_tag(MPI_Comm parent, bool asserts)
{
    MPI_Info info;
    MPI_Comm comm;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, "mpi_assert_no_any_tag", asserts ? "true" : "false"));
    CHECK_OK(MPI_Comm_dup_with_info(parent, info, &comm));
    CHECK_OK(MPI_Info_free(&info));
    return comm;
}

static struct member {
    pthread_t thread;
    int number;
    void (*work)(int number);
} members[CREW];

static inline void *run_member(void *argument)
{
    const struct member *member = argument;
    member->work(member->number);
    return NULL;
}

static inline void start_crew(int size, void (*work)(int number))
{
    for (int at = 0; at < size; at++) {
        members[at] = (struct member){.number = at, .work = work};
        CHECK_EQ(pthread_create(&members[at].thread, NULL, run_member, &members[at]), 0);
    }
}

static inline void join_crew(int size)
{
    for (int at = 0; at < size; at++)
        CHECK_EQ(pthread_join(members[at].thread, NULL), 0);
}
