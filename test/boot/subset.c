// For sessions.sh: ranks 0 and 2 work in a session, while rank 1 is absent as the argument says.
#include "support/mpi_check.h"
#include "support/random.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { LARGE = 300000, ABSENT = 1 };

static int rank;
static MPI_Session session;
static char data[LARGE];

static void leave_note(const char *name)
{
    char draft[32];
    snprintf(draft, sizeof draft, "draft-%d", rank);
    FILE *file = fopen(draft, "w");
    CHECK(file && fprintf(file, "%d", getpid()) > 0 && fclose(file) == 0);
    CHECK_EQ(rename(draft, name), 0);
}

// Returns the process that left it.
static pid_t await_note(const char *name)
{
    FILE *file;
    while (!(file = fopen(name, "r")))
        usleep(1000);
    char text[32];
    CHECK(fgets(text, sizeof text, file) && fclose(file) == 0);
    return (pid_t)strtol(text, NULL, 10);
}

static void await_exit(const char *note)
{
    for (pid_t pid = await_note(note); kill(pid, 0) == 0;)
        usleep(1000);
}

static int try_to_join(int other, MPI_Comm *comm)
{
    MPI_Group world, pair;
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &world));
    CHECK_OK(MPI_Group_incl(world, 2, (int[]){0, other}, &pair));
    int code = MPI_Comm_create_from_group(pair, other == ABSENT ? "late" : "early", MPI_INFO_NULL,
                                          MPI_ERRORS_RETURN, comm);
    CHECK_OK(MPI_Group_free(&world));
    CHECK_OK(MPI_Group_free(&pair));
    return code;
}

// Rank 0 and the other one.
static void work_with(int other)
{
    MPI_Comm pair;
    CHECK_OK(try_to_join(other, &pair));
    int sum = rank + 1, peer = 1 - rank_in(pair), *cell;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, pair));
    CHECK_EQ(sum, other + 2);

    char *large = test_alloc(LARGE);
    pattern_fill(large, LARGE, 1 - peer);
    CHECK_OK(
        MPI_Sendrecv_replace(large, LARGE, MPI_BYTE, peer, 0, peer, 0, pair, MPI_STATUS_IGNORE));
    CHECK_PATTERN(large, LARGE, peer);
    free(large);

    MPI_Win window;
    CHECK_OK(MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, pair, &cell, &window));
    CHECK_OK(MPI_Win_fence(0, window));
    CHECK_OK(MPI_Put(&rank, 1, MPI_INT, peer, 0, 1, MPI_INT, window));
    CHECK_OK(MPI_Win_fence(0, window));
    CHECK_EQ(*cell, other - rank);
    CHECK_OK(MPI_Win_free(&window));
    CHECK_OK(MPI_Comm_free(&pair));
}

static void *work_with_late_rank(void *unused)
{
    work_with(ABSENT);
    return unused;
}

// Rank 0 waits for rank 1's address before it asks for rank 2's.
static void work_with_both(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, work_with_late_rank, NULL), 0);
    usleep(1000 * (useconds_t)strtol(test_variable("MILLISECONDS_LATE", "100"), NULL, 10));
    leave_note("asked");
    work_with(2);
    leave_note("worked");
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void fail_to_join(void)
{
    MPI_Comm pair;
    int code = try_to_join(ABSENT, &pair);
    if (code == MPI_SUCCESS)
        code = MPI_Barrier(pair);
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    char text[MPI_MAX_ERROR_STRING];
    CHECK_OK(MPI_Error_string(code, text, &(int){0}));
    puts(text);
}

static void use_world(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    int count = 1;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(count, 3);
    CHECK_OK(MPI_Finalize());
}

// Rank 2 comes to MPI_Init only once rank 0, which waits there, has sent it a large message.
static void send_from_within_init(void)
{
    MPI_Comm pair;
    CHECK_OK(try_to_join(2, &pair));
    if (rank == 0) {
        MPI_Request request;
        pattern_fill(data, LARGE, 7);
        CHECK_OK(MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, pair, &request));
        leave_note("sent");
        use_world();
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else {
        await_note("sent");
        CHECK_OK(MPI_Recv(data, LARGE, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE));
        CHECK_PATTERN(data, LARGE, 7);
        use_world();
    }
    CHECK_OK(MPI_Comm_free(&pair));
}

static void start(void)
{
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
}

// Rank 1 ends its session while the others wait in MPI_Init, and theirs are over.
static void use_world_after_session(void)
{
    start();
    if (rank == ABSENT) {
        await_note("asked");
        usleep(100000);
    } else {
        work_with(2);
    }
    CHECK_OK(MPI_Session_finalize(&session));
    if (rank == 0)
        leave_note("asked");
    if (rank == ABSENT)
        usleep(100000);
    use_world();
}

static void be_absent(const char *how)
{
    if (strcmp(how, "sleeps") == 0) {
        await_exit("0");
        await_exit("2");
        start();
    } else if (strcmp(how, "late") == 0) {
        await_note("worked");
        start();
        work_with(ABSENT);
    } else if (strcmp(how, "world") == 0) {
        use_world();
        start();
    } else if (strcmp(how, "alone") == 0) {
        start();
    } else if (strcmp(how, "dies") == 0) {
        start();
        raise(SIGKILL);
    } else {
        while (strcmp(how, "hangs") == 0)
            pause();
        return;
    }
    CHECK_OK(MPI_Session_finalize(&session));
}

static void be_present(const char *how)
{
    start();
    bool is_late = strcmp(how, "late") == 0;
    if (is_late && rank == 2)
        await_note("asked");
    if (rank == 0 && (strcmp(how, "missed") == 0 || strcmp(how, "dies") == 0)) {
        await_exit("1");
        fail_to_join();
    }
    if (rank == 0 && strcmp(how, "hangs") == 0) {
        puts("ready");
        work_with(ABSENT);
    }
    if (is_late && rank == 0)
        work_with_both();
    else if (strcmp(how, "world") == 0)
        send_from_within_init();
    else
        work_with(2);
    CHECK_OK(MPI_Session_finalize(&session));
}

int main(int count, char **arguments)
{
    CHECK_EQ(count, 2);
    const char *rank_text = test_variable("PMI_RANK", test_variable("PMIX_RANK", ""));
    rank = (int)strtol(rank_text, NULL, 10);
    leave_note(rank_text);
    if (strcmp(arguments[1], "after") == 0)
        use_world_after_session();
    else if (rank == ABSENT)
        be_absent(arguments[1]);
    else
        be_present(arguments[1]);
    printf("rank %d is done\n", rank);
    return 0;
}
