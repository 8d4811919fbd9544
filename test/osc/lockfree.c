// Threads' accesses to mapped memory end while another thread holds the library's locks, and bad
// ones still give their errors.
//
// build: static
// run: ranks=2 on=shm
#include "core/endpoint.h"
#include "support/mpi_check.h"
#include <pthread.h>

#define LARGE 100000

static MPI_Win win;
static MPI_Datatype evens;
static int other, ones[LARGE], found[LARGE];

static void *access_in_all_ways(void *unused)
{
    int three = 3, seven = 7;
    MPI_Request request;
    CHECK_OK(MPI_Put(ones, LARGE, MPI_INT, other, 0, LARGE, MPI_INT, win));
    CHECK_OK(MPI_Win_flush(other, win));
    CHECK_OK(MPI_Accumulate(ones, LARGE, MPI_INT, other, 0, LARGE, MPI_INT, MPI_SUM, win));
    CHECK_OK(MPI_Raccumulate(ones, 2, MPI_INT, other, 0, 1, evens, MPI_SUM, win, &request));
    CHECK_OK(MPI_Compare_and_swap(&seven, &three, found, MPI_INT, other, 0, win));
    CHECK_OK(MPI_Fetch_and_op(&three, found + 1, MPI_INT, other, 1, MPI_PROD, win));
    CHECK_OK(MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, found + 2, 1, MPI_INT, other, 1, 1,
                                MPI_INT, MPI_NO_OP, win));
    CHECK_OK(MPI_Win_flush_local(other, win));
    CHECK_OK(MPI_Get_c(found + 3, 2, MPI_INT, other, 0, 1, evens, win));
    CHECK_OK(MPI_Rget(found + 5, 1, MPI_INT, other, LARGE - 1, 1, MPI_INT, win, &request));
    CHECK_OK(MPI_Win_flush_all(win));
    CHECK_OK(MPI_Win_sync(win));
    static const int expected[] = {3, 2, 6, 7, 3, 2};
    for (size_t index = 0; index < LENGTH(expected); index++)
        CHECK_EQ(found[index], expected[index]);
    return unused;
}

static void in_another_thread(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, access_in_all_ways, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void check_errors(void)
{
    MPI_Datatype loose;
    CHECK_OK(MPI_Type_contiguous(1, MPI_INT, &loose));
    CHECK_CLASS(MPI_Put(ones, 1, loose, other, 0, 1, MPI_INT, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Put(ones, 2, MPI_INT, other, LARGE - 1, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put(ones, 2, MPI_INT, other, LARGE - 2, 1, evens, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put(ones, 3, MPI_INT, other, 0, 1, evens, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Put(ones, -1, MPI_INT, other, 0, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(ones, 1, MPI_INT, 2, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    MPI_Datatype never_set;
    memset(&never_set, 0x58, sizeof(MPI_Datatype));
    CHECK_OK(MPI_Put(ones, 0, never_set, other, 0, 0, never_set, win));
    CHECK_CLASS(MPI_Get(NULL, 1, MPI_INT, other, 0, 1, MPI_INT, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Get(found, 1, MPI_INT, other, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Rget(found, 1, MPI_INT, other, 0, 1, MPI_INT, win, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Accumulate(ones, 1, MPI_INT, other, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(ones, 1, MPI_FLOAT, other, 0, 1, MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Fetch_and_op(ones, found, MPI_FLOAT, other, 0, MPI_BOR, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Fetch_and_op(ones, found, evens, other, 0, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(ones, ones, found, MPI_FLOAT, other, 0, win), MPI_ERR_TYPE);
    CHECK_OK(MPI_Win_unlock(other, win));
    CHECK_CLASS(MPI_Put(ones, 1, MPI_INT, other, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_OK(MPI_Type_free(&loose));
}

int main(void)
{
    int level, *base;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level));
    other = !rank_in(MPI_COMM_WORLD);
    for (int index = 0; index < LARGE; index++)
        ones[index] = 1;
    CHECK_OK(MPI_Type_vector(2, 1, 2, MPI_INT, &evens));
    CHECK_OK(MPI_Type_commit(&evens));
    CHECK_OK(
        MPI_Win_allocate(sizeof ones, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    CHECK_OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win));
    in_another_thread();
    vb_lock();
    in_another_thread();
    vb_unlock();
    check_errors();
    CHECK_OK(MPI_Win_free(&win));
    CHECK_OK(MPI_Type_free(&evens));
    return MPI_Finalize();
}
