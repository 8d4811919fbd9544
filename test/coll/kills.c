// Ranks are killed, or revoke, at seeded moments within each family of collectives, and while their
// requests and shared memory are made or freed. A call that succeeds has the right data, no call
// hangs, and nothing is left.
//
// run: ranks=6 on=shm mpirun="--with-ft" args=blocking
// run: ranks=6 on=shm mpirun="--with-ft" args=shared
// run: ranks=6 on=shm mpirun="--with-ft" args=nonblocking
// run: ranks=6 on=shm mpirun="--with-ft" args=persistent
// run: ranks=6 on=shm mpirun="--with-ft" args=neighbors
// run: ranks=6 on=shm mpirun="--with-ft" args=intergroup
// run: ranks=6 on=mixed mpirun="--with-ft" args=shared device=strict
// run: ranks=7 on=mixed hosts=3 mpirun="--with-ft" args=any device=mlx5 VERBATIM_COLL_FLAT_RANKS=1
// run: ranks=5 on=ib mpirun="--with-ft" args=any device=strict
// run: ranks=5 on=ib mpirun="--with-ft" args=any device=mlx5 VERBATIM_P2P_IB_EAGER_LIMIT=64
// run: ranks=4 on=mixed mpirun="--with-ft" args=any device=real only=full limit=300
// run: ranks=20 on=shm mpirun="--with-ft" args=any only=full limit=300
// run: ranks=5 on=tcp mpirun="--with-ft" args=any
// run: ranks=8 on=tcp mpirun="--with-ft" args=any VERBATIM_TRANSPORT=tcp only=full
#include "model.h"
#include "support/kill.h"
#include "warm.h"

#define CALLS 4
#define MOST_ITEMS 6000

static const char *family;

// A rank that gets an error does not revoke: it just stays away.
typedef bool family_work(MPI_Comm comm, struct rng *rng);

static struct trial *prepare(MPI_Comm comm, enum form form, struct rng *rng)
{
    int is_inter;
    CHECK_OK(MPI_Comm_test_inter(comm, &is_inter));
    enum collective collective = rng_below(rng, is_inter ? SCAN : COLLECTIVES);
    struct trial *trial = trial_new(comm, collective, MOST_ITEMS, rng);
    trial->form = form;
    trial_prepare(trial, family);
    return trial;
}

static bool conclude(struct trial *trial, int code)
{
    trial_name(trial, family);
    bool succeeded = SUCCEEDED(code);
    if (succeeded)
        trial_check(trial);
    return succeeded;
}

static bool call_blocking(MPI_Comm comm, struct rng *rng)
{
    bool good = true;
    for (int call = 0; good && call < CALLS; call++) {
        struct trial *trial = prepare(comm, BLOCKING, rng);
        good = conclude(trial, trial_call(trial));
        trial_free(trial);
    }
    return good;
}

// A rank goes on after an error too, which must give no wrong data to anybody.
static bool call_shared(MPI_Comm comm, struct rng *rng)
{
    static const enum collective served[] = {BARRIER, BCAST,  ALLGATHER, ALLTOALL,
                                             REDUCE,  GATHER, ALLREDUCE};
    bool good = true;
    for (int call = 0; call < 2 * CALLS_TO_WARM; call++) {
        struct trial *trial = trial_new(comm, served[call % LENGTH(served)], MOST_ITEMS, rng);
        trial->form = BLOCKING;
        trial->operation = SUM;
        trial_prepare(trial, family);
        good &= conclude(trial, trial_call(trial));
        trial_free(trial);
    }
    return good;
}

static bool call_nonblocking(MPI_Comm comm, struct rng *rng)
{
    struct trial *trials[CALLS];
    bool good = true;
    for (int call = 0; call < CALLS; call++)
        CHECK_OK(trial_call(trials[call] = prepare(comm, NONBLOCKING, rng)));
    for (int call = CALLS; call-- > 0;) {
        good &= conclude(trials[call], MPI_Wait(&trials[call]->request, MPI_STATUS_IGNORE));
        trial_free(trials[call]);
    }
    return good;
}

// What a failed start has left must not pass for a later one's data.
static bool call_persistent(MPI_Comm comm, struct rng *rng)
{
    struct trial *trial = prepare(comm, PERSISTENT, rng);
    bool good = true;
    CHECK_OK(trial_call(trial));
    for (int call = 0; call < CALLS; call++) {
        trial->generation = call % 2;
        trial_fill(trial);
        CHECK_OK(MPI_Start(&trial->request));
        good &= conclude(trial, MPI_Wait(&trial->request, MPI_STATUS_IGNORE));
    }
    CHECK_OK(MPI_Request_free(&trial->request));
    trial_free(trial);
    return good;
}

static bool call_neighbors(MPI_Comm ring, struct rng *rng)
{
    static char out[2 * MOST_ITEMS * 8], in[sizeof out];
    int rank = rank_in(ring), size = size_of(ring);
    for (int call = 0; call < CALLS; call++) {
        int bytes = (int)rng_size(rng, sizeof out / 2);
        MPI_Request request;
        pattern_fill(out, bytes, call + rank);
        CHECK_OK(
            MPI_Ineighbor_allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ring, &request));
        if (!SUCCEEDED(MPI_Wait(&request, MPI_STATUS_IGNORE)))
            return false;
        CHECK_PATTERN(in + bytes, bytes, call + (rank + 1) % size);
        pattern_fill(out + bytes, bytes, 100 + rank);
        if (!SUCCEEDED(MPI_Neighbor_alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ring)))
            return false;
        CHECK_PATTERN(in, bytes, 100 + (rank + size - 1) % size);
    }
    return true;
}

static bool call_in_any_form(MPI_Comm comm, struct rng *rng)
{
    return call_blocking(comm, rng) && call_nonblocking(comm, rng) && call_persistent(comm, rng);
}

static int make_ring(MPI_Comm comm, MPI_Comm *ring)
{
    return MPI_Cart_create(comm, 1, (int[]){size_of(comm)}, (int[]){true}, false, ring);
}

static int make_intercomm(MPI_Comm comm, MPI_Comm *inter)
{
    MPI_Comm half;
    int low_size = size_of(comm) / 2, is_low = rank_in(comm) < low_size;
    int code = MPI_Comm_split(comm, is_low, 0, &half);
    // All must have their half, or they would wait in it for a rank that has none.
    int all_have = code == MPI_SUCCESS;
    MPIX_Comm_agree(comm, &all_have);
    if (code != MPI_SUCCESS)
        return code;
    code = all_have ? MPI_Intercomm_create(half, 0, comm, is_low ? low_size : 0, 0, inter)
                    : MPIX_ERR_PROC_FAILED;
    CHECK_OK(MPI_Comm_free(&half));
    return code;
}

static const struct {
    const char *name;
    int (*make)(MPI_Comm comm, MPI_Comm *made);
    family_work *work;
} families[] = {
    {"blocking", MPI_Comm_dup, call_blocking},
    {"shared", MPI_Comm_dup, call_shared},
    {"nonblocking", MPI_Comm_dup, call_nonblocking},
    {"persistent", MPI_Comm_dup, call_persistent},
    {"neighbors", make_ring, call_neighbors},
    {"intergroup", make_intercomm, call_in_any_form},
};

static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    size_t at = step % LENGTH(families);
    while (strcmp(family, "any") != 0 && strcmp(family, families[at].name) != 0)
        at = (at + 1) % LENGTH(families);
    MPI_Comm made;
    if (!SUCCEEDED(families[at].make(comm, &made)))
        return false;
    CHECK_OK(MPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN));
    // One rank may revoke the communicator in place of its second round.
    int revoker = size_of(comm) > 2 ? (int)rng_below(rng, 2L * size_of(comm)) : -1;
    bool good = families[at].work(made, rng);
    if (good && rank_in(comm) == revoker)
        CHECK_OK(MPIX_Comm_revoke(made));
    good = good && families[at].work(made, rng);
    CHECK_OK(MPI_Comm_free(&made));
    return good;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_EQ(argc, 2);
    family = argv[1];
    model_start();
    MPI_Comm survivors = work_while_ranks_die(work);
    CHECK_OK(MPI_Comm_free(&survivors));
    CHECK_EQ(counter_level("p2p_posted_queue"), 0);
    CHECK_EQ(counter_level("coll_shared_comms"), 0);
    model_finish();
    return MPI_Finalize();
}
