// The Wait and Test forms, cancelling, freeing, and generalized requests.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=tcp
#include "pair.h"

#define COUNT 4

// Receives from ourselves with tags 0 and 1, a null request, and an inactive one.
static void post(MPI_Request *requests, int *words)
{
    for (int tag = 0; tag < 2; tag++)
        CHECK_OK(MPI_Irecv(&words[tag], 1, MPI_INT, rank, tag, WORLD, &requests[tag]));
    requests[2] = MPI_REQUEST_NULL;
    CHECK_OK(MPI_Recv_init(words, 1, MPI_INT, rank, 3, WORLD, &requests[3]));
}

static void serve(int tag)
{
    CHECK_OK(MPI_Ssend(&tag, 1, MPI_INT, rank, tag, WORLD));
}

static void any_and_some(void)
{
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    int words[2], indices[COUNT], index, flag, count;
    post(requests, words);
    CHECK_OK(MPI_Testany(COUNT, requests, &index, &flag, statuses));
    CHECK(!flag && index == MPI_UNDEFINED);
    CHECK_OK(MPI_Testsome(COUNT, requests, &count, indices, statuses));
    CHECK_EQ(count, 0);

    serve(1);
    CHECK_OK(MPI_Request_get_status_any(COUNT, requests, &index, &flag, statuses));
    CHECK(flag && index == 1 && requests[1] != MPI_REQUEST_NULL);
    CHECK_OK(MPI_Request_get_status_some(COUNT, requests, &count, indices, statuses));
    CHECK(count == 1 && indices[0] == 1);
    CHECK_OK(MPI_Waitany(COUNT, requests, &index, statuses));
    CHECK(index == 1 && requests[1] == MPI_REQUEST_NULL && words[1] == 1);
    check_status(statuses, rank, 1, sizeof(int));

    serve(0);
    CHECK_OK(MPI_Waitsome(COUNT, requests, &count, indices, statuses));
    CHECK(count == 1 && indices[0] == 0);
    check_status(statuses, rank, 0, sizeof(int));

    CHECK_OK(MPI_Waitsome(COUNT, requests, &count, indices, statuses));
    CHECK_EQ(count, MPI_UNDEFINED);
    CHECK_OK(MPI_Testany(COUNT, requests, &index, &flag, statuses));
    CHECK(flag && index == MPI_UNDEFINED);
    check_status(statuses, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK_OK(MPI_Request_free(&requests[3]));
}

static void all_with_an_error(void)
{
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    int words[2] = {0}, flag;
    post(requests, words);
    serve(0);
    CHECK_OK(MPI_Request_get_status_all(COUNT, requests, &flag, statuses));
    CHECK(!flag);
    CHECK_OK(MPI_Testall(COUNT, requests, &flag, statuses));
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    CHECK_OK(MPI_Send((int[2]){0}, 2, MPI_INT, rank, 1, WORLD));
    memset(statuses, 0x55, sizeof statuses);
    CHECK_CLASS(MPI_Waitall(COUNT, requests, statuses), MPI_ERR_IN_STATUS);
    for (int at = 0; at < COUNT; at++)
        CHECK_CLASS(statuses[at].MPI_ERROR, at == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    CHECK_OK(MPI_Start(&requests[3]));
    CHECK_CLASS(MPI_Start(&requests[3]), MPI_ERR_REQUEST);
    serve(3);
    CHECK_OK(MPI_Request_free(&requests[3]));
}

static void cancelling(int size)
{
    test_case("cancelling %d bytes", size);
    char *buffer = filled(size, 2);
    MPI_Request request;
    int found;
    CHECK_OK(MPI_Recv_init(buffer, size, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &request));
    CHECK_OK(MPI_Start(&request));
    CHECK(cancels(&request));
    CHECK_OK(MPI_Request_free(&request));
    meet();
    CHECK_OK(MPI_Issend(buffer, size, MPI_BYTE, 1 - rank, 1, WORLD, &request));
    meet();
    CHECK(cancels(&request));
    meet();
    CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE));
    CHECK(!found);

    CHECK_OK(MPI_Issend(buffer, size, MPI_BYTE, 1 - rank, 2, WORLD, &request));
    expect(1 - rank, 2, size);
    meet();
    CHECK(!cancels(&request));

    CHECK_OK(MPI_Issend(buffer, size, MPI_BYTE, rank, 1, WORLD, &request));
    CHECK_OK(MPI_Cancel(&request));
    CHECK(is_done(&request));
    free(buffer);
}

// A half that has not matched is cancelled, and nothing of it is left.
static void cancelling_exchanges(int size)
{
    test_case("cancelling exchanges of %d bytes", size);
    char *out = filled(size, 3), *in = filled(size, 4);
    MPI_Request request;
    CHECK_OK(MPI_Isendrecv(out, size, MPI_BYTE, MPI_PROC_NULL, 0, in, size, MPI_BYTE, 1 - rank, 3,
                           WORLD, &request));
    CHECK(cancels(&request));
    CHECK_PATTERN(in, size, 4);
    meet();
    CHECK_OK(MPI_Isendrecv(out, size, MPI_BYTE, 1 - rank, 3, in, size, MPI_BYTE, 1 - rank, 3, WORLD,
                           &request));
    meet();
    meet();
    CHECK(!cancels(&request));
    CHECK_PATTERN(in, size, 3);
    meet();
    if (size == LARGE) {
        CHECK_OK(
            MPI_Isendrecv_replace(out, size, MPI_BYTE, 1 - rank, 3, 1 - rank, 4, WORLD, &request));
        CHECK(cancels(&request));
        meet();
    }
    int found;
    CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &found, MPI_STATUS_IGNORE));
    CHECK(!found);
    meet();
    free(out);
    free(in);
}

struct calls {
    int queries, frees, cancels, query_result, free_result;
};

static int query(void *state, MPI_Status *status)
{
    ((struct calls *)state)->queries++;
    status->MPI_SOURCE = 5;
    status->MPI_TAG = 6;
    CHECK_OK(MPI_Status_set_cancelled(status, 0));
    CHECK_OK(MPI_Status_set_elements(status, MPI_BYTE, 7));
    return ((struct calls *)state)->query_result;
}

static int release(void *state)
{
    ((struct calls *)state)->frees++;
    return ((struct calls *)state)->free_result;
}

static int cancel(void *state, int is_complete)
{
    ((struct calls *)state)->cancels += !is_complete;
    return MPI_SUCCESS;
}

static void generalized(void)
{
    test_case("generalized requests");
    struct calls calls = {.free_result = MPI_ERR_IO};
    MPI_Request request;
    MPI_Status status;
    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    CHECK(!is_done(&request));
    CHECK_OK(MPI_Cancel(&request));
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Wait(&request, &status), MPI_ERR_IO);
    check_status(&status, 5, 6, 7);
    CHECK(calls.queries == 1 && calls.frees == 1 && calls.cancels == 1);

    calls = (struct calls){0};
    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    MPI_Request copy = request;
    CHECK_OK(MPI_Request_free(&request));
    CHECK_EQ(calls.frees, 0);
    CHECK_OK(MPI_Grequest_complete(copy));
    CHECK(calls.queries == 0 && calls.frees == 1);
}

static void errors_of_callbacks(void)
{
    test_case("a callback's error is that of the call that ran it");
    struct calls calls = {.free_result = MPI_ERR_IO};
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_IO);

    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    copy = request;
    CHECK_OK(MPI_Request_free(&request));
    CHECK_CLASS(MPI_Grequest_complete(copy), MPI_ERR_IO);

    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_CLASS(status.MPI_ERROR, MPI_ERR_IO);
    CHECK_EQ(calls.frees, 3);

    calls = (struct calls){.query_result = MPI_ERR_OTHER};
    CHECK_OK(MPI_Grequest_start(query, release, cancel, &calls, &request));
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Request_get_status(request, &flag, &status), MPI_ERR_OTHER);
    calls.query_result = MPI_SUCCESS;
    CHECK_OK(MPI_Wait(&request, &status));
}

// It must arrive although its sender goes straight to MPI_Finalize.
static void freed_send(void)
{
    test_case("a freed send");
    static char buffer[LARGE];
    if (rank == 1) {
        usleep(50000);
        expect(0, 4, LARGE);
        return;
    }
    MPI_Request request;
    pattern_fill(buffer, LARGE, 4);
    CHECK_OK(MPI_Isend(buffer, LARGE, MPI_BYTE, 1, 4, WORLD, &request));
    CHECK_OK(MPI_Request_free(&request));
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    any_and_some();
    all_with_an_error();
    cancelling(8);
    cancelling(LARGE);
    cancelling_exchanges(8);
    cancelling_exchanges(LARGE);
    generalized();
    errors_of_callbacks();
    freed_send();
    return MPI_Finalize();
}
