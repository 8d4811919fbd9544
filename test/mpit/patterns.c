// patterns NAME: ways to communicate, for advice.sh and slow_link.sh. Ranks sleep rather than
// compute, so that a busy host changes little.
#include "support/mpi_check.h"
#include <unistd.h>

#define STEPS 12
#define BULK (2 << 20)

static int rank, size, next, previous;
static char out[BULK], in[BULK];

static void reduce(void)
{
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

// `copies` messages go each way.
static void exchange(int bytes, int copies, bool spins)
{
    MPI_Request requests[4];
    for (int at = 0; at < copies; at++) {
        MPI_Irecv(in + at * bytes, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &requests[at]);
        MPI_Isend(out, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[copies + at]);
    }
    for (int at = 0, done = !spins; at < 2 * copies; at++, done = !spins) {
        while (!done)
            MPI_Test(&requests[at], &done, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[at], MPI_STATUS_IGNORE);
    }
}

static void pass(int from, int to, int bytes)
{
    if (rank == from)
        MPI_Send(out, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    else if (rank == to)
        MPI_Recv(in, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Steps differ in length, but alike on all ranks.
static void healthy(int step)
{
    usleep(step % 2 ? 60000 : 10000);
    exchange(512 << 10, 1, false);
    reduce();
}

static void far_apart(int step)
{
    usleep(step % 2 ? 30000 : 10000);
    reduce();
}

static void take_turn(int step)
{
    usleep(step % size == rank ? 30000 : 1000);
}

static void turns_in_ring(int step)
{
    take_turn(step);
    exchange(8, 2, false);
}

static void turns_spinning(int step)
{
    take_turn(step);
    exchange(8, 1, true);
}

// The ranks make different numbers of exchanges.
static void turns_unlike(int step)
{
    take_turn(step);
    pass(0, 1, 8);
    reduce();
}

// All wait for long, but not from step to step.
static void input_and_output(int step)
{
    if ((step == 0 && rank == 0) || (step == STEPS - 1 && rank == size - 1))
        usleep(150000);
    reduce();
}

static void pass_for(double seconds, int bytes)
{
    bool goes_on = true;
    for (double end = MPI_Wtime() + seconds; goes_on;) {
        pass(1, 0, bytes);
        goes_on = MPI_Wtime() < end;
        MPI_Bcast(&goes_on, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
    }
}

// Both wait all the time, for the network.
static void small_messages(int step)
{
    pass_for(0.03, step * 100);
}

static void late_receiver(int step)
{
    if (rank == step % 2)
        usleep(50000);
    pass(1 - step % 2, step % 2, BULK / 4);
}

static void ping_pong(int step)
{
    pass(step % 2, 1 - step % 2, BULK / 2);
}

static void spin_on_bulk(int step)
{
    if (step % 2)
        exchange(BULK / 2, 1, true);
}

static void steady_bulk(int step)
{
    pass_for(test_is_on("tcp") ? 0.05 : 0.15,
             BULK - step); // The strict device copies in its polls.
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(int step);
    } patterns[] = {{"healthy", healthy},
                    {"far_apart", far_apart},
                    {"turns_in_ring", turns_in_ring},
                    {"turns_spinning", turns_spinning},
                    {"turns_unlike", turns_unlike},
                    {"input_and_output", input_and_output},
                    {"small_messages", small_messages},
                    {"late_receiver", late_receiver},
                    {"ping_pong", ping_pong},
                    {"spin_on_bulk", spin_on_bulk},
                    {"steady_bulk", steady_bulk}};
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    size_t at = 0;
    while (argc != 2 || strcmp(argv[1], patterns[at].name) != 0)
        CHECK_LT(++at, LENGTH(patterns));
    for (int step = 0; step < STEPS; step++)
        patterns[at].step(step);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
