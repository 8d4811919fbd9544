// What the parts of the stress with threads share.
//
// A team is the threads with one number, one in each rank. They take the same steps in the same
// order, and in those wait for no other team. A crew is four teams, which end each cycle with steps
// that they take together. So no scheduling can deadlock them.
#pragma once

#include "support/mpi_check.h"
#include "support/random.h"
#include <sched.h>
#include <stdatomic.h>

#define THREADS 8
#define CREW 4
#define MOST_RANKS 8

struct worker {
    int thread, crew, member;
    // Each is drawn from alike by a team, by a crew in all ranks, and by this thread alone.
    struct rng team_rng, crew_rng, own_rng;
    int messages;
    MPI_Comm comm; // The team's.
};

// A communicator with the ranks of MPI_COMM_WORLD, and what its assertions leave.
struct channel {
    MPI_Comm comm;
    bool has_any_source, has_order;
};

// A message to one rank, and its like from another. Both ranks may be this one.
struct shift {
    struct channel channel;
    int to, from, tag, length;
    uint64_t key; // Of rank 0's data. The others' follow.
    char *outgoing, *incoming;
};

// The arguments of a shift's send and of its receive.
#define OUTGOING(s) (s).outgoing, (s).length, MPI_BYTE, (s).to, (s).tag, (s).channel.comm
#define INCOMING(s) (s).incoming, (s).length, MPI_BYTE, (s).from, (s).tag, (s).channel.comm

extern _Thread_local struct worker me;
extern int rank, size, largest;

int draw_length(struct rng *rng, int most);
void meet_crew(void);

// messages.c
void messages_open(void), messages_join(void), messages_leave(void), messages_close(void);
MPI_Info assertions(bool all);
struct channel shared_channel(struct rng *rng);
struct channel some_channel(void);
MPI_Comm collective_comm(void);
int next_tag(void);
struct shift shift_open(struct channel channel);
void shift_start(const struct shift *shift, MPI_Request requests[2]);
void shift_close(struct shift *shift);
void send_blocking(void), receive_blocking(void), send_and_receive(void), send_persistent(void);
void send_burst(void), probe_first(void), take_from_anyone(void), take_any_threads(void);
void cancel_receives(void), free_active_send(void), send_to_next_thread(void);

// requests.c
void requests_open(void), requests_close(void);
void complete(int count, MPI_Request *requests);
void complete_mixture(void), send_partitions(void), share_partitions(void), hand_requests_on(void);

// collectives.c
void move_collectively(void), reduce_collectively(void), overlap_collectives(void);

// objects.c
void objects_open(void), objects_close(void);
void send_shared_type(void), send_private_type(void), free_busy_communicator(void);
void cross_intercommunicator(void), cache_attributes(void), make_local_objects(void);
void return_errors(void), read_tool_variables(void);

// Data that is read back from a window or a file, while a request is active.
struct readback {
    char *bytes;
    int length;
    uint64_t key;
};

static inline struct readback readback_open(int most)
{
    struct readback data = {NULL, draw_length(&me.own_rng, most), rng_next(&me.own_rng)};
    data.bytes = test_alloc(data.length);
    pattern_fill(data.bytes, data.length, data.key);
    return data;
}

static inline void readback_close(struct readback data)
{
    CHECK_PATTERN(data.bytes, data.length, data.key);
    free(data.bytes);
}

// windows.c
void windows_open(void), windows_join(void), windows_leave(void), windows_close(void);
struct readback start_window_readback(MPI_Request *request);
void use_own_window(void), use_passing_window(void), access_shared_window(void);
void update_shared_window(void), lock_shared_window(void), share_epoch(void);

// files.c
void files_open(void), files_close(void);
struct readback start_file_readback(MPI_Request *request);
void use_passing_file(void), use_shared_file(void);
