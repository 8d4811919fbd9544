// For containers.sh: each use of shared memory, with the counters that show it.
#include "p2p/pair.h"
#include <pthread.h>

static int size, next, previous;

static void pass_round(MPI_Comm comm, int bytes)
{
    char *out = filled(bytes, rank), *in = test_alloc(bytes);
    CHECK_OK(MPI_Sendrecv(out, bytes, MPI_BYTE, next, 0, in, bytes, MPI_BYTE, previous, 0, comm,
                          MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, bytes, previous);
    free(out);
    free(in);
}

// Returns whether cross-memory attach moved the large one.
static bool send_messages(void)
{
    struct counter eager = counter_start("p2p_shm_eager_bytes"),
                   large = counter_start("p2p_shm_rendezvous_bytes"),
                   attached = counter_start("shm_cma_bytes");
    pass_round(WORLD, 100);
    pass_round(WORLD, LARGE);
    CHECK_EQ(counter_finish(eager), 100);
    CHECK_EQ(counter_finish(large), LARGE);
    return counter_finish(attached) > 0;
}

static void *pass_round_often(void *comm)
{
    for (int bytes = 1; bytes < LARGE; bytes *= 8)
        pass_round(*(MPI_Comm *)comm, bytes);
    return NULL;
}

static void use_threads(void)
{
    MPI_Comm comms[2];
    pthread_t thread;
    CHECK_OK(MPI_Comm_dup(WORLD, &comms[0]));
    CHECK_OK(MPI_Comm_dup(WORLD, &comms[1]));
    CHECK_EQ(pthread_create(&thread, NULL, pass_round_often, &comms[1]), 0);
    pass_round_often(&comms[0]);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_OK(MPI_Comm_free(&comms[0]));
    CHECK_OK(MPI_Comm_free(&comms[1]));
}

static void reduce(void)
{
    struct counter shared = counter_start("coll_allreduce_shared");
    for (int round = 0, sum; round < 50; round++) {
        CHECK_OK(MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQ(sum, round * size);
    }
    CHECK_GT(counter_finish(shared), 0);
}

static void share_a_window(void)
{
    MPI_Comm host;
    MPI_Win window;
    int *own, *theirs;
    CHECK_OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    CHECK_EQ(size_of(host), size);
    CHECK_OK(MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, host, &own, &window));
    CHECK_OK(MPI_Win_shared_query(window, next, &(MPI_Aint){0}, &(int){0}, &theirs));
    *theirs = rank;
    CHECK_OK(MPI_Win_fence(0, window));
    CHECK_EQ(*own, previous);
    CHECK_OK(MPI_Win_free(&window));
    CHECK_OK(MPI_Comm_free(&host));
}

static void share_a_file_pointer(void)
{
    MPI_File file;
    int sum = 0;
    CHECK_OK(MPI_File_open(WORLD, "file",
                           MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                           MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_write_shared(file, &(int){1 << rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Barrier(WORLD));
    for (int at = 0, value; at < size; at++, sum += value)
        CHECK_OK(MPI_File_read_at(file, at * sizeof value, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(sum, (1 << size) - 1);
    CHECK_OK(MPI_File_close(&file));
}

static void wake_a_sleeper(void)
{
    struct counter wakes = counter_start("shm_wakes");
    for (int is_done = false, pause = 1000; !is_done; pause *= 2) {
        CHECK_LT(pause, 5000000);
        if (rank == 0) {
            usleep(pause);
            int64_t before = counter_read(wakes);
            send_pattern(1, 0, 8);
            is_done = counter_read(wakes) > before;
        } else if (rank == 1) {
            expect(0, 0, 8);
        }
        CHECK_OK(MPI_Bcast(&is_done, 1, MPI_INT, 0, WORLD));
    }
    counter_finish(wakes);
}

// The wrapper outlives the rank, so the launcher says nothing.
static void lose_rank_1(void)
{
    meet();
    if (rank == 1)
        _exit(0);
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    puts("rank 1 is gone");
    MPI_Abort(WORLD, 3);
}

// Both ends print their errors.
static void fail_to_meet(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int code = rank == 0 ? MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, WORLD)
                         : MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Error_string(code, text, &(int){0}));
    printf("rank %d: %s\n", rank, text);
}

static void meet_another_job(const char *port_to_call)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other, both;
    if (port_to_call) {
        CHECK_OK(MPI_Comm_connect(port_to_call, MPI_INFO_NULL, 0, WORLD, &other));
    } else {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        if (rank == 0)
            puts(port);
        CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other));
    }
    CHECK_OK(MPI_Intercomm_merge(other, port_to_call != NULL, &both));
    rank = rank_in(both);
    next = (rank + 1) % size_of(both);
    previous = (rank + size_of(both) - 1) % size_of(both);
    struct counter large = counter_start("p2p_shm_rendezvous_bytes");
    pass_round(both, LARGE);
    CHECK_EQ(counter_finish(large), LARGE);
    CHECK_OK(MPI_Comm_free(&both));
    CHECK_OK(MPI_Comm_disconnect(&other));
}

// contained work | lose | fail | meet [PORT]
int main(int count, char **arguments)
{
    CHECK_GE(count, 2);
    start_pair(MPI_THREAD_MULTIPLE);
    size = size_of(WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (strcmp(arguments[1], "lose") == 0) {
        lose_rank_1();
    } else if (strcmp(arguments[1], "fail") == 0) {
        fail_to_meet();
        CHECK_CLASS(MPI_Finalize(), MPIX_ERR_PROC_FAILED);
        return 0;
    } else if (strcmp(arguments[1], "meet") == 0) {
        meet_another_job(arguments[2]);
    } else {
        bool has_attached = send_messages();
        use_threads();
        reduce();
        share_a_window();
        share_a_file_pointer();
        wake_a_sleeper();
        printf("rank %d is done, %s CMA\n", rank, has_attached ? "with" : "without");
    }
    return MPI_Finalize();
}
