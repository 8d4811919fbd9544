// Every way to send and receive, at sizes either side of each protocol switch.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma deny=cma
// run: ranks=2 on=tcp
#include "pair.h"

typedef __typeof__(MPI_Send) blocking_send;
typedef __typeof__(MPI_Isend) request_send;

static void all_sizes(void)
{
    static const int switches[] = {4, 16, 40, 64, 200, 8192, 8280, 16384, 46080, 65536};
    for (size_t at = 0; at < LENGTH(switches); at++) {
        for (int size = switches[at] - 4; size <= switches[at] + 1; size++) {
            test_case("%d bytes", size);
            if (rank == 0)
                send_pattern(1, size, size);
            expect(1 - rank, size, size);
            if (rank == 1)
                send_pattern(0, size, size);
        }
    }
}

// The receive is posted first, as ready sends need.
static void every_mode(int size)
{
    blocking_send *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    request_send *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    request_send *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init,
                                        MPI_Rsend_init};
    char *buffer = test_alloc(size);
    for (int mode = 0; mode < 4; mode++) {
        MPI_Request lasting, request;
        MPI_Status status;
        CHECK_OK(rank == 0 ? persistent[mode](buffer, size, MPI_BYTE, 1, mode, WORLD, &lasting)
                           : MPI_Recv_init(buffer, size, MPI_BYTE, MPI_ANY_SOURCE, mode, WORLD,
                                           &lasting));
        for (int form = 0; form < 4; form++) {
            test_case("mode %d, form %d, %d bytes", mode, form, size);
            pattern_fill(buffer, size, rank == 0 ? form : 99);
            if (rank == 1)
                CHECK_OK(MPI_Start(&lasting));
            meet();
            request = lasting;
            if (rank == 0 && form == 0)
                CHECK_OK(blocking[mode](buffer, size, MPI_BYTE, 1, mode, WORLD));
            else if (rank == 0 && form == 1)
                CHECK_OK(nonblocking[mode](buffer, size, MPI_BYTE, 1, mode, WORLD, &request));
            else if (rank == 0)
                CHECK_OK(MPI_Startall(1, &request));
            CHECK_OK(MPI_Wait(&request, &status));
            CHECK_EQ(request, rank == 0 && form == 1 ? MPI_REQUEST_NULL : lasting);
            CHECK_PATTERN(buffer, size, form);
            if (rank == 1)
                check_status(&status, 0, mode, size);
        }
        CHECK_OK(MPI_Request_free(&lasting));
    }
    free(buffer);
}

static void synchronous_send_waits(int size)
{
    char *buffer = filled(size, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        CHECK_OK(MPI_Issend(buffer, size, MPI_BYTE, 1, 1, WORLD, &request));
    meet();
    meet();
    CHECK_EQ(is_done(&request), rank == 1);
    meet();
    if (rank == 1)
        expect(0, 1, size);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    free(buffer);
}

static void exchanges(int size, int other)
{
    for (int form = 0; form < 4; form++) {
        test_case("exchange %d of %d bytes with rank %d", form, size, other);
        char *out = filled(size, rank), *in = form % 2 ? out : test_alloc(size);
        MPI_Request request;
        MPI_Status status;
        if (form == 0)
            CHECK_OK(MPI_Sendrecv(out, size, MPI_BYTE, other, 5, in, size, MPI_BYTE, other, 5,
                                  WORLD, &status));
        else if (form == 1)
            CHECK_OK(MPI_Sendrecv_replace(in, size, MPI_BYTE, other, 5, other, 5, WORLD, &status));
        else if (form == 2)
            CHECK_OK(MPI_Isendrecv(out, size, MPI_BYTE, other, 5, in, size, MPI_BYTE, other, 5,
                                   WORLD, &request));
        else
            CHECK_OK(
                MPI_Isendrecv_replace(in, size, MPI_BYTE, other, 5, other, 5, WORLD, &request));
        if (form >= 2)
            CHECK_OK(MPI_Wait(&request, &status));
        check_status(&status, other, 5, size);
        CHECK_PATTERN(in, size, other);
        if (in != out)
            free(in);
        free(out);
    }
}

static void truncation(int size, int room)
{
    test_case("%d bytes into %d", size, room);
    if (rank == 0) {
        send_pattern(1, 7, size);
        send_pattern(1, 8, size);
        return;
    }
    char *buffer = test_alloc(size);
    MPI_Status status;
    CHECK_CLASS(MPI_Recv(buffer, room, MPI_BYTE, 0, 7, WORLD, &status), MPI_ERR_TRUNCATE);
    check_status(&status, 0, 7, room);
    CHECK_PATTERN(buffer, room, 7);
    for (int at = room; at < size; at++)
        CHECK_EQ(buffer[at], 0);
    expect(0, 8, size);
    free(buffer);
}

static void probes(int size)
{
    test_case("probes of %d bytes", size);
    char *buffer = filled(size, 3);
    MPI_Status status;
    MPI_Message message;
    int found;
    CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &found, &status));
    CHECK(!found);
    meet();
    if (rank == 0) {
        CHECK_OK(MPI_Bsend(buffer, size, MPI_BYTE, 1, 3, WORLD));
        send_pattern(1, 3, 1);
    } else {
        CHECK_OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
        check_status(&status, 0, 3, size);
        CHECK_OK(MPI_Mprobe(0, 3, WORLD, &message, &status));
        check_status(&status, 0, 3, size);
        expect(0, 3, 1);
        CHECK_OK(MPI_Mrecv(memset(buffer, 0, size), size, MPI_BYTE, &message, &status));
        check_status(&status, 0, 3, size);
        CHECK_PATTERN(buffer, size, 3);
        CHECK_EQ(message, MPI_MESSAGE_NULL);
    }
    free(buffer);
}

static void nobody(void)
{
    test_case("MPI_PROC_NULL");
    int word = 42, found;
    MPI_Status status;
    MPI_Message message;
    CHECK_OK(MPI_Ssend(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    CHECK_OK(MPI_Sendrecv_replace(&word, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD,
                                  &status));
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_OK(MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &found, &message, &status));
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    CHECK_OK(MPI_Mrecv(&word, 1, MPI_INT, &message, &status));
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQ(word, 42);
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    all_sizes();
    static const int sizes[] = {0, 1000, LARGE};
    for (size_t at = 0; at < LENGTH(sizes); at++) {
        every_mode(sizes[at]);
        synchronous_send_waits(sizes[at]);
        exchanges(sizes[at], 1 - rank);
        exchanges(sizes[at], rank);
        probes(sizes[at]);
    }
    truncation(8, 7);
    truncation(1000, 0);
    truncation(LARGE, 0);
    truncation(LARGE, 100);
    truncation(LARGE, LARGE - 1);
    nobody();
    return MPI_Finalize();
}
