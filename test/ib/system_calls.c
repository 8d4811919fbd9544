// A small send to a peer that is connected and awake makes no system call of the library's own.
// The long time limit keeps the watchdog from setting its timer again meanwhile.
//
// run: ranks=2 on=ib sanitize=no VERBATIM_IB_TIMEOUT=3600s datagrams=no
// run: ranks=2 on=shm sanitize=no
#include "support/system_calls.h"
#include "support/mpi_check.h"

#define WARM_UP 20

static char bytes[1024];

static void send_blocking(int size)
{
    CHECK_OK(MPI_Send(bytes, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD));
}

static void send_and_wait(int size)
{
    MPI_Request request;
    CHECK_OK(MPI_Isend(bytes, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

// A rank that slept would have to be woken, which is a system call.
static void receive_awake(int source)
{
    MPI_Request request;
    CHECK_OK(MPI_Irecv(bytes, sizeof bytes, MPI_CHAR, source, 0, MPI_COMM_WORLD, &request));
    for (int is_done = false; !is_done; sched_yield())
        CHECK_OK(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
}

static void exchange(void (*send)(int size), int size)
{
    int rounds = test_is_on("shm") ? 300 : 64; // Enough to go round a ring or a send queue.
    for (int round = 0; round < WARM_UP + rounds; round++) {
        if (rank_in(MPI_COMM_WORLD) == 1) {
            receive_awake(0);
            CHECK_OK(MPI_Send(NULL, 0, MPI_CHAR, 0, 0, MPI_COMM_WORLD));
            continue;
        }
        system_calls_start();
        send(size);
        if (round >= WARM_UP)
            CHECK_NO_SYSTEM_CALLS();
        receive_awake(1);
    }
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    if (rank_in(MPI_COMM_WORLD) == 0) {
        system_calls_start();
        getppid();
        CHECK_EQ(system_calls_stop(), 1);
    }
    for (int size = 8; size <= (int)sizeof bytes; size *= 128) {
        test_case("MPI_Send of %d bytes", size);
        exchange(send_blocking, size);
        test_case("MPI_Isend of %d bytes", size);
        exchange(send_and_wait, size);
    }
    CHECK_OK(MPI_Finalize());
    return 0;
}
