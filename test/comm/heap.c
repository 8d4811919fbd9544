// A duplicate or a regular split takes the same heap among 16 ranks as among all.
//
// run: ranks=32 on=shm sanitize=no GLIBC_TUNABLES=glibc.malloc.tcache_count=0
// run: ranks=1024 on=shm sanitize=no GLIBC_TUNABLES=glibc.malloc.tcache_count=0 only=full limit=900
#include "support/growth.h"

static int compare_bytes(const void *left, const void *right)
{
    return (int)(*(const int64_t *)left - *(const int64_t *)right);
}

// What freeing a duplicate, a column of a grid or a block of one gives back; the objects themselves
// are of fixed size, and stay in pools. The median leaves out what the progress thread does.
static int64_t heap_of(MPI_Comm parent, int kind)
{
    MPI_Comm made[5];
    int64_t freed[LENGTH(made)];
    int rank = rank_in(parent), color = kind == 1 ? rank % 4 : rank % 4 / 2;
    for (size_t at = 0; at < LENGTH(made); at++)
        CHECK_OK(kind ? MPI_Comm_split(parent, color, 0, &made[at])
                      : MPI_Comm_dup(parent, &made[at]));
    for (size_t at = 0; at < LENGTH(made); at++) {
        int64_t before = heap_in_use();
        CHECK_OK(MPI_Comm_free(&made[at]));
        freed[at] = before - heap_in_use();
    }
    qsort(freed, LENGTH(freed), sizeof *freed, compare_bytes);
    return freed[LENGTH(freed) / 2];
}

int main(void)
{
    static const char *const kinds[] = {"duplicate", "column", "block"};
    CHECK_OK(MPI_Init(NULL, NULL));
    int me = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Comm few;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me / 16, 0, &few));
    for (int kind = 0; kind < 3; kind++) {
        test_case("the heap of a %s", kinds[kind]);
        int64_t bytes[] = {heap_of(few, kind), heap_of(MPI_COMM_WORLD, kind)};
        if (me == size - 1)
            printf("%s: %d bytes among 16, %d among %d\n", kinds[kind], (int)bytes[0],
                   (int)bytes[1], size);
        CHECK_LE(llabs(bytes[0] - bytes[1]), 16); // malloc may round a block up.
        CHECK_EQ(bytes[1] > 0, kind == 2);
    }
    CHECK_OK(MPI_Comm_free(&few));
    return MPI_Finalize();
}
