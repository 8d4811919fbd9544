// For slow_launcher.sh: rank 0 sends to rank 2, whose address is held back until rank 1 says so.
#include "p2p/pair.h"

static const int sizes[] = {8, 5000, LARGE, 8};
enum { COUNT = sizeof sizes / sizeof *sizes };

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen("draft", "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0 && rename("draft", name) == 0);
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

static void check_failure(int code, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    CHECK_CLASS(code, MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Error_string(code, text, &(int){0}));
    CHECK_CONTAINS(text, cause);
}

static void exchange_with_neighbour(void)
{
    for (int round = 0; round < 20; round++)
        meet();
}

static void send_all(const char *cause)
{
    MPI_Request requests[COUNT];
    char *data = filled(LARGE, 0);
    for (int at = 0; at < COUNT; at++)
        CHECK_OK(MPI_Isend(data, sizes[at], MPI_BYTE, 2, 0, WORLD, &requests[at]));
    exchange_with_neighbour();
    CHECK(!is_done(&requests[0]));
    meet();
    if (strcmp(test_variable("SENDER", ""), "computes") == 0)
        await_file("received");
    for (int at = 0; at < COUNT; at++) {
        int code = MPI_Wait(&requests[at], MPI_STATUS_IGNORE);
        if (*cause)
            check_failure(code, cause);
        else
            CHECK_OK(code);
    }
    free(data);
}

int main(void)
{
    const char *cause = test_variable("CAUSE", "");
    start_pair(MPI_THREAD_SINGLE);
    if (rank < 2)
        meet();
    if (rank == 0) {
        send_all(cause);
    } else if (rank == 1) {
        exchange_with_neighbour();
        meet();
        usleep(50000); // So that a sender that waits is asleep.
        write_file("answer", test_variable("ANSWER", ""));
    } else if (!*cause) {
        await_file("answer"); // A rank that waits for a peer would tell it its address.
        for (int at = 0; at < COUNT; at++)
            expect(0, 0, sizes[at]);
        write_file("received", "");
    }
    if (*cause)
        _exit(0);
    return MPI_Finalize();
}
