// While one rank is late, the others cannot run further ahead of it than its budget for unexpected
// messages allows, in any collective. With no budget, they cannot count on any send's being taken.
//
// run: ranks=3 on=shm VERBATIM_P2P_UNEXPECTED_BUDGET=0 VERBATIM_SHM_RING_BUDGET=0
// run: ranks=3 on=ib VERBATIM_P2P_UNEXPECTED_BUDGET=0 VERBATIM_IB_COALESCE_AFTER=0 device=strict
// run: ranks=4 on=mixed VERBATIM_P2P_UNEXPECTED_BUDGET=0 VERBATIM_SHM_RING_BUDGET=0 VERBATIM_IB_COALESCE_AFTER=0 device=real only=full limit=600
#include "model.h"

// A sender hears of the budget before it has used its credits, or filled a ring, twice over. The
// runs have rings of the least size.
#define MOST_KEPT 1200
#define CALLS 3000

static int rank, size;

// It makes progress, and so takes in all that it is sent, until nothing more comes.
static int64_t take_in_all(void)
{
    int64_t kept = -1;
    for (int64_t now; (now = counter_level("p2p_unexpected_queue")) != kept;) {
        kept = now;
        for (int round = 0, flag; round < 50; round++) {
            CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE));
            usleep(100);
        }
    }
    return kept;
}

// The late rank is one that only receives, if any is.
static void flood(enum collective collective, enum form form, struct rng *rng)
{
    struct trial *trial = trial_new(MPI_COMM_WORLD, collective, 0, rng);
    trial->form = form;
    trial->items = 1;
    trial->in_place = false;
    trial_prepare(trial, "a flood");
    bool is_one_way = has_root(collective) || collective >= SCAN;
    bool gathers = collective == GATHER || collective == GATHERV || collective == REDUCE;
    int late = gathers ? trial->root : has_root(collective) ? (trial->root + 1) % size : size - 1;
    if (rank == late)
        CHECK_LE(take_in_all(), MOST_KEPT);
    if (form == PERSISTENT)
        CHECK_OK(trial_call(trial));
    for (int call = 0; call < (is_one_way ? CALLS : 5); call++) {
        CHECK_OK(form == PERSISTENT ? MPI_Start(&trial->request) : trial_call(trial));
        trial_compare(trial);
    }
    if (form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&trial->request));
    trial_free(trial);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    struct rng rng = rng_stream(0);
    enum form form = rng_below(&rng, FORMS);
    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        for (int turn = 0; turn < quick_or_full(1, FORMS); turn++)
            flood(collective, form = (form + 1) % FORMS, &rng);
    model_finish();
    return MPI_Finalize();
}
