// On a rank that uses one peer, a communicator and a window of the whole job take the same heap as
// those of 16 ranks.
//
// run: ranks=1024 on=mixed hosts=128 device=mlx5 STRICT_DELAYS=never GLIBC_TUNABLES=glibc.malloc.tcache_count=0 VERBATIM_IB_TIMEOUT=1200s VERBATIM_P2P_SLEEP_AFTER=0 only=full limit=3600 sanitize=no
#include "support/growth.h"

#define FEW 16
#define OBJECTS 5
#define TOLERANCE 512 // Bytes.

struct object {
    MPI_Comm comm;
    MPI_Win win;
    int64_t word;
};

// On the next host.
static int partner(MPI_Comm comm)
{
    return rank_in(comm) ^ (FEW / 2);
}

static void use_comm(MPI_Comm comm)
{
    int rank = rank_in(comm), other;
    CHECK_OK(MPI_Sendrecv(&rank, 1, MPI_INT, partner(comm), 0, &other, 1, MPI_INT, partner(comm), 0,
                          comm, MPI_STATUS_IGNORE));
    CHECK_EQ(other, partner(comm));
}

static void use_window(MPI_Comm comm, MPI_Win win)
{
    int64_t rank = rank_in(comm), back;
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPI_Put(&rank, 1, MPI_INT64_T, partner(comm), 0, 1, MPI_INT64_T, win));
    CHECK_OK(MPI_Win_flush_all(win));
    CHECK_OK(MPI_Get(&back, 1, MPI_INT64_T, partner(comm), 0, 1, MPI_INT64_T, win));
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_EQ(back, rank);
}

static void duplicate(MPI_Comm parent, struct object *object)
{
    CHECK_OK(MPI_Comm_dup(parent, &object->comm));
    use_comm(object->comm);
}

static void split(MPI_Comm parent, struct object *object)
{
    CHECK_OK(MPI_Comm_split(parent, 0, -rank_in(parent), &object->comm));
    use_comm(object->comm);
}

static void allocate(MPI_Comm parent, struct object *object)
{
    CHECK_OK(MPI_Win_allocate(8, 8, MPI_INFO_NULL, parent, &(void *){NULL}, &object->win));
    use_window(parent, object->win);
}

static void create(MPI_Comm parent, struct object *object)
{
    CHECK_OK(MPI_Win_create(&object->word, 8, 8, MPI_INFO_NULL, parent, &object->win));
    use_window(parent, object->win);
}

typedef void maker(MPI_Comm parent, struct object *object);

static int compare(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

// The median over ranks and objects, since pools, connections and the device's own heap come and
// go.
static int64_t heap_for_each(maker *make, MPI_Comm parent)
{
    struct object objects[OBJECTS];
    int own[OBJECTS], count = OBJECTS * size_of(MPI_COMM_WORLD);
    for (int at = 0; at < OBJECTS; at++) {
        objects[at] = (struct object){MPI_COMM_NULL, MPI_WIN_NULL, 0};
        int64_t before = heap_in_use();
        make(parent, &objects[at]);
        own[at] = (int)(heap_in_use() - before);
    }
    for (struct object *object = objects; object < objects + OBJECTS; object++)
        CHECK_OK(object->win == MPI_WIN_NULL ? MPI_Comm_free(&object->comm)
                                             : MPI_Win_free(&object->win));
    int *all = test_alloc(count * sizeof *all);
    CHECK_OK(MPI_Gather(own, OBJECTS, MPI_INT, all, OBJECTS, MPI_INT, 0, MPI_COMM_WORLD));
    qsort(all, count, sizeof *all, compare);
    int median = all[count / 2];
    free(all);
    CHECK_OK(MPI_Bcast(&median, 1, MPI_INT, 0, MPI_COMM_WORLD));
    return median;
}

static bool takes_the_same(const char *name, maker *make, MPI_Comm few)
{
    int64_t of_all = heap_for_each(make, MPI_COMM_WORLD), of_few = heap_for_each(make, few);
    if (rank_in(MPI_COMM_WORLD) == 0)
        printf("%-16s %5ld bytes at %d ranks, %5ld at %d\n", name, of_few, FEW, of_all,
               size_of(MPI_COMM_WORLD));
    fflush(stdout);
    return of_all <= of_few + TOLERANCE;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    MPI_Comm few;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, rank_in(MPI_COMM_WORLD) / FEW, 0, &few));
    bool is_same = takes_the_same("MPI_Comm_dup", duplicate, few);
    is_same &= takes_the_same("MPI_Comm_split", split, few);
    is_same &= takes_the_same("MPI_Win_allocate", allocate, few);
    is_same &= takes_the_same("MPI_Win_create", create, few);
    CHECK(is_same || rank_in(MPI_COMM_WORLD) != 0);
    CHECK_OK(MPI_Comm_free(&few));
    return MPI_Finalize();
}
