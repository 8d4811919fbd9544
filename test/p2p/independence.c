// A thread is stopped in the middle of a call, by a fault on its buffer. Another one, which uses a
// different communicator, tag or partition, must get on meanwhile: the two share no lock.
//
// run: ranks=1 on=shm
#include "crew.h"
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#define PAGE 65536 // A multiple of any page size.
#define PARTITIONS 4
#define WARM_UP 40

static char *pages; // The first is the one that faults.
static sem_t is_stopped, may_go_on;
static MPI_Datatype strided;
static MPI_Comm tagged;
static MPI_Request send, receive;

static void stop_until_told(int signal_number)
{
    (void)signal_number;
    sem_post(&is_stopped);
    while (sem_wait(&may_go_on) != 0)
        continue;
    mprotect(pages, PAGE, PROT_READ | PROT_WRITE);
}

static void use_many_calls(MPI_Comm comm, int tag, const char *from)
{
    char to[64], sum[8];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int count;
    CHECK_OK(MPI_Irecv(to, 1, strided, 0, tag, comm, &requests[0]));
    CHECK_OK(MPI_Issend(from, 1, strided, 0, tag, comm, &requests[1]));
    requests[2] = MPI_REQUEST_NULL;
    if (comm != tagged)
        CHECK_OK(MPI_Iallreduce(from, sum, 8, MPI_BYTE, MPI_BOR, comm, &requests[2]));
    CHECK_OK(MPI_Waitall(3, requests, statuses));
    CHECK_OK(MPI_Get_count(&statuses[0], strided, &count));
    CHECK_EQ(count, 1);
    CHECK_EQ(to[4], from[4]);
    CHECK_OK(MPI_Sendrecv(from, 8, MPI_BYTE, 0, tag, to, 8, MPI_BYTE, 0, tag, comm, statuses));
    if (comm != tagged) {
        CHECK_EQ(rank_in(comm), 0);
        CHECK_OK(MPI_Bcast(to, 8, MPI_BYTE, 0, comm));
    }
}

static void use_own_comm(int number)
{
    use_many_calls(comms[number], 0, pages + number * PAGE);
}

static void use_own_tag(int number)
{
    use_many_calls(tagged, number, pages + number * PAGE);
}

static void use_own_partition(int number)
{
    CHECK_OK(MPI_Pready(number * PARTITIONS / 2, send));
    for (int arrived = 0; !arrived;)
        CHECK_OK(MPI_Parrived(receive, number * PARTITIONS / 2, &arrived));
}

// With a lock in common, this hangs.
static void stop_one_and_run_other(void (*work)(int number))
{
    CHECK_EQ(mprotect(pages, PAGE, PROT_NONE), 0);
    start_crew(1, work);
    CHECK_EQ(sem_wait(&is_stopped), 0);
    work(1);
    CHECK_EQ(sem_post(&may_go_on), 0);
    join_crew(1);
}

// First uses set things up, which does take the process's lock.
static void warm_up(void (*work)(int number))
{
    for (int round = 0; round < WARM_UP; round++) {
        start_crew(2, work);
        join_crew(2);
    }
}

static void check_partitions(void)
{
    static char incoming[PARTITIONS * 64];
    // The first half lies in the page that faults.
    CHECK_OK(MPI_Psend_init(pages + PAGE - sizeof incoming / 2, PARTITIONS, 64, MPI_BYTE, 0, 0,
                            WORLD, MPI_INFO_NULL, &send));
    CHECK_OK(
        MPI_Precv_init(incoming, PARTITIONS, 64, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &receive));
    for (int round = 0; round < 2; round++) {
        CHECK_OK(MPI_Startall(2, (MPI_Request[]){send, receive}));
        if (round == 0)
            CHECK_OK(MPI_Pready_list(2, (int[]){0, PARTITIONS / 2}, send));
        else
            stop_one_and_run_other(use_own_partition);
        CHECK_OK(MPI_Pready_list(2, (int[]){1, PARTITIONS - 1}, send));
        CHECK_OK(MPI_Waitall(2, (MPI_Request[]){send, receive}, MPI_STATUSES_IGNORE));
    }
    CHECK_EQ(memcmp(incoming, pages + PAGE - sizeof incoming / 2, sizeof incoming), 0);
    CHECK_OK(MPI_Request_free(&send));
    CHECK_OK(MPI_Request_free(&receive));
}

int main(void)
{
    start_pair(MPI_THREAD_MULTIPLE);
    pages =
        mmap(NULL, 2 * (size_t)PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pattern_fill(pages, 2 * (size_t)PAGE, 1);
    sem_init(&is_stopped, 0, 0);
    sem_init(&may_go_on, 0, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stop_until_told}, NULL);
    CHECK_OK(MPI_Type_vector(8, 1, 4, MPI_BYTE, &strided));
    CHECK_OK(MPI_Type_commit(&strided));
    make_comms(WORLD);
    tagged = with_no_any_tag(WORLD, true);

    test_case("communicators");
    warm_up(use_own_comm);
    stop_one_and_run_other(use_own_comm);
    test_case("tags");
    warm_up(use_own_tag);
    stop_one_and_run_other(use_own_tag);
    test_case("partitions");
    check_partitions();

    free_comms();
    CHECK_OK(MPI_Comm_free(&tagged));
    CHECK_OK(MPI_Type_free(&strided));
    return MPI_Finalize();
}
