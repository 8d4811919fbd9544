// Parents and children are killed at seeded moments while they spawn, connect, accept and
// disconnect. The survivors get an error and go on, and no process is left waiting.
//
// run: ranks=6 on=shm mpirun="--with-ft"
// run: ranks=3 on=ib mpirun="--with-ft" limit=120
// run: ranks=4 on=mixed mpirun="--with-ft" device=strict
// run: ranks=16 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=4 on=tcp mpirun="--with-ft"
#include "kills.h"
#include <pthread.h>
#include <stdatomic.h>

static char *program;

// A meeting has two more ways to fail.
static bool has_met(int code)
{
    int class;
    CHECK_OK(MPI_Error_class(code, &class));
    return class != MPI_ERR_PORT && class != MPI_ERR_SPAWN && SUCCEEDED(code);
}

static bool greet_and_part(MPI_Comm inter, bool good)
{
    CHECK_OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
    good = goes_on(inter, good && SUCCEEDED(MPI_Barrier(inter)));
    return SUCCEEDED(MPI_Comm_disconnect(&inter)) && good;
}

// One child in each few jobs dies, within the time that starting took the time before.
static bool spawn(MPI_Comm comm, struct rng *rng)
{
    static double seconds;
    char killed_rank[16], delay[32];
    sprintf(killed_rank, "%d", size_of(comm) > 2 ? (int)rng_below(rng, 4) : -1);
    int root = (int)rng_below(rng, size_of(comm));
    sprintf(delay, "%lld", 1 + (long long)rng_below(rng, 1 + (int64_t)(seconds * 1e9)));
    MPI_Comm children;
    double start = MPI_Wtime();
    bool met = has_met(MPI_Comm_spawn(program, (char *[]){killed_rank, delay, NULL}, 2,
                                      MPI_INFO_NULL, root, comm, &children, MPI_ERRCODES_IGNORE));
    seconds = met ? MPI_Wtime() - start : seconds;
    bool good = all_go_on(comm, met);
    return met && greet_and_part(children, good);
}

static void be_child(char **arguments)
{
    if (strcmp(arguments[1], test_variable("PMI_RANK", "")) == 0)
        die_after(strtoll(arguments[2], NULL, 10));
    MPI_Comm parents;
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_get_parent(&parents));
    greet_and_part(parents, true);
    CHECK_OK(MPI_Finalize());
}

struct watch {
    MPI_Comm all, half;
    atomic_bool is_over;
};

// Those who accept cannot know that their caller has died.
static void *revoke_at_death(void *argument)
{
    struct watch *watch = argument;
    for (int dead = 0; !watch->is_over && !dead; usleep(1000)) {
        CHECK_OK(MPIX_Comm_ack_failed(watch->all, 1, &dead));
        goes_on(watch->half, !dead);
    }
    return NULL;
}

static bool connect_halves(MPI_Comm comm)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int rank = rank_in(comm);
    struct watch watch = {MPI_COMM_NULL, MPI_COMM_NULL, false};
    if (rank == 0)
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    bool good = all_go_on(comm, SUCCEEDED(MPI_Bcast(port, sizeof port, MPI_CHAR, 0, comm)) &&
                                    SUCCEEDED(MPI_Comm_dup(comm, &watch.all)) &&
                                    SUCCEEDED(MPI_Comm_split(comm, rank % 2, 0, &watch.half)));
    if (good) {
        pthread_t watcher;
        CHECK_EQ(pthread_create(&watcher, NULL, revoke_at_death, &watch), 0);
        MPI_Comm inter = MPI_COMM_NULL;
        good = has_met((rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0,
                                                                       watch.half, &inter));
        watch.is_over = true;
        CHECK_EQ(pthread_join(watcher, NULL), 0);
        good = use_and_free(comm, goes_on(watch.half, good), inter, true);
    }
    if (rank == 0)
        CHECK_OK(MPI_Close_port(port));
    if (watch.all != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&watch.all));
    if (watch.half != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&watch.half));
    return good;
}

// Each kind runs for several steps, so that a step's length is known from the one before.
static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    return step / 4 % 2 ? connect_halves(comm) : spawn(comm, rng);
}

int main(int count, char **arguments)
{
    program = arguments[0];
    if (count > 1) {
        be_child(arguments);
        return 0;
    }
    int provided;
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided));
    work_and_finalize(work);
    return 0;
}
