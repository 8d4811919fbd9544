// The two jobs of unlike.sh share windows. Each rank fills the next one's with small blocks, which
// go in active messages, and fetches them again.
#include "support/mpi_check.h"
#include "support/random.h"

#define COUNT 20000

static MPI_Comm join_jobs(bool serves)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter, all;
    FILE *file = fopen(serves ? "partial" : "port", serves ? "w" : "r");
    if (serves) {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK(fputs(port, file) >= 0 && fclose(file) == 0 && rename("partial", "port") == 0);
    } else {
        CHECK(fgets(port, sizeof port, file) && fclose(file) == 0);
    }
    CHECK_OK((serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                                           &inter));
    CHECK_OK(MPI_Intercomm_merge(inter, !serves, &all));
    CHECK_OK(MPI_Comm_free(&inter));
    return all;
}

static void exchange(MPI_Win win, int rank, int next)
{
    static int64_t out[COUNT], back[COUNT];
    MPI_Datatype evens;
    CHECK_OK(MPI_Type_vector(COUNT, 1, 2, MPI_INT64_T, &evens));
    CHECK_OK(MPI_Type_commit(&evens));
    pattern_fill(out, sizeof out, rank);
    CHECK_OK(MPI_Win_fence(0, win));
    CHECK_OK(MPI_Put(out, COUNT, MPI_INT64_T, next, 0, 1, evens, win));
    CHECK_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win));
    CHECK_OK(MPI_Get(back, COUNT, MPI_INT64_T, next, 0, 1, evens, win));
    CHECK_OK(MPI_Win_flush(next, win));
    CHECK_PATTERN(back, sizeof back, rank);
    memset(back, 0, sizeof back);
    CHECK_OK(MPI_Get_accumulate(out, COUNT, MPI_INT64_T, back, COUNT, MPI_INT64_T, next, 0, 1,
                                evens, MPI_BXOR, win));
    CHECK_OK(MPI_Win_unlock(next, win));
    CHECK_PATTERN(back, sizeof back, rank);
    CHECK_OK(MPI_Type_free(&evens));
}

int main(int argc, char **argv)
{
    static int64_t memory[2 * COUNT];
    CHECK_OK(MPI_Init(&argc, &argv));
    MPI_Comm all = join_jobs(strcmp(argv[1], "serve") == 0);
    int rank = rank_in(all);
    for (int allocates = 0; allocates < 2; allocates++) {
        MPI_Win win;
        CHECK_OK(allocates
                     ? MPI_Win_allocate(sizeof memory, 8, MPI_INFO_NULL, all, &(void *){NULL}, &win)
                     : MPI_Win_create(memory, sizeof memory, 8, MPI_INFO_NULL, all, &win));
        exchange(win, rank, (rank + 1) % size_of(all));
        CHECK_OK(MPI_Win_free(&win));
    }
    CHECK_OK(MPI_Comm_disconnect(&all));
    return MPI_Finalize();
}
