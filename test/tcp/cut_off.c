// cut_off ACTIVITY fails|aborts|survives: two ranks say that they are ready for their link to be
// cut, and the file "cut" tells them that it is.
#include "sockets.h"
#include "support/kill.h"

enum { LARGE = 1 << 20 };

static char buffer[LARGE];
static int rank;

static bool pass(int sender, int bytes, int key)
{
    if (rank == sender) {
        pattern_fill(buffer, bytes, key);
        return SUCCEEDED(MPI_Ssend(buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD));
    }
    if (!SUCCEEDED(MPI_Recv(buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)))
        return false;
    CHECK_PATTERN(buffer, bytes, key);
    return true;
}

static void await_cut(void)
{
    say_ready();
    await_file("cut");
}

// Large messages flow when the link goes, until rank 0 has seen it mended.
static bool in_flight(void)
{
    int goes_on = 1;
    for (int round = 0; goes_on; round++) {
        if (round == 1)
            say_ready();
        goes_on = access("mended", F_OK) != 0;
        if (!pass(round % 2, LARGE, round) ||
            !SUCCEEDED(MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)))
            return false;
    }
    return true;
}

static bool sending(void)
{
    CHECK(pass(0, 8, 0));
    await_cut();
    return pass(0, 1000, 1);
}

// Neither has anything unacknowledged.
static bool receiving(void)
{
    CHECK(pass(0, 8, 0));
    usleep(300000);
    say_ready();
    return pass(!rank, 8, 1);
}

// As above, but it never blocks, and names no sender.
static bool testing(void)
{
    MPI_Request request;
    CHECK(pass(0, 8, 0));
    CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request));
    await_cut();
    int code = MPI_SUCCESS;
    for (int is_done = false; code == MPI_SUCCESS; usleep(1000))
        code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_OK(MPI_Cancel(&request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return false;
}

static bool getting(void)
{
    MPI_Win window;
    int word;
    CHECK_OK(MPI_Win_create(buffer, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    CHECK_OK(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window));
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    await_cut();
    bool has_word = SUCCEEDED(MPI_Get(&word, 1, MPI_INT, !rank, 0, 1, MPI_INT, window));
    has_word &= SUCCEEDED(MPI_Win_unlock_all(window));
    SUCCEEDED(MPI_Win_free(&window));
    return has_word;
}

static bool first_contact(void)
{
    await_cut();
    return pass(0, 1000, 1);
}

// Rank 1 has stopped reading, so that rank 0's kernel only asks now and then for room.
static bool window_closed(void)
{
    CHECK(pass(0, 8, 0));
    if (rank == 1) {
        say_ready();
        raise(SIGSTOP);
    }
    usleep(100000);
    MPI_Request requests[2000];
    for (size_t at = 0; at < LENGTH(requests); at++)
        CHECK_OK(MPI_Isend(buffer, 4000, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[at]));
    say_ready();
    CHECK(!pass(1, 8, 1));
    // The stopped rank would hold up MPI_Finalize.
    MPI_Abort(MPI_COMM_WORLD, 42);
    return false;
}

// Nothing is left but to part.
static bool finalizing(void)
{
    CHECK(pass(0, 8, 0));
    await_cut();
    return true;
}

// Rank 0 finalizes with a message that cannot leave, and for which rank 1 waits.
static bool last_message(void)
{
    CHECK(pass(0, 8, 0));
    await_cut();
    if (rank == 1)
        return pass(0, 8, 1);
    pattern_fill(buffer, 8, 1);
    CHECK_OK(MPI_Send(buffer, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    exit(MPI_Finalize());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*succeeds)(void);
    } activities[] = {{"in_flight", in_flight},
                      {"sending", sending},
                      {"receiving", receiving},
                      {"first_contact", first_contact},
                      {"window_closed", window_closed},
                      {"finalizing", finalizing},
                      {"last_message", last_message},
                      {"testing", testing},
                      {"getting", getting}};
    CHECK_OK(MPI_Init(&argc, &argv));
    if (strcmp(argv[2], "aborts") != 0)
        CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    size_t at = 0;
    while (strcmp(activities[at].name, argv[1]) != 0)
        CHECK_LT(++at, LENGTH(activities));
    CHECK_EQ(activities[at].succeeds(), strcmp(argv[2], "survives") == 0);
    return MPI_Finalize();
}
