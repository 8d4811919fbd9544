// Every algorithm that a setting offers is forced in turn and checked against the model, and its
// counter shows that it ran. With "split", so are the communicators of each smaller size.
//
// run: ranks=9 on=shm args="split 5 10000" only=quick
// run: ranks=17 on=shm args="whole 4 10000" only=quick
// run: ranks=2 on=shm args="whole 20 100000" only=quick
// run: ranks=5 on=shm args="whole 2 3000" VERBATIM_P2P_UNEXPECTED_BUDGET=0
// run: ranks=3 on=ib args="whole 1 3000" only=quick split=no
// run: ranks=4 on=mixed args="whole 1 3000" VERBATIM_P2P_IB_EAGER_LIMIT=1K only=quick
// run: ranks=5 on=ib device=strict args="split 2 3000" VERBATIM_P2P_IB_EAGER_LIMIT=1K only=quick
// run: ranks=7 on=mixed hosts=3 device=strict args="split 2 3000" only=quick
// run: ranks=9 on=shm args="split 30 100000" only=full limit=600
// run: ranks=17 on=shm args="whole 20 50000" only=full limit=600
// run: ranks=5,8 on=ib,mixed args="whole 4 40000" only=full limit=600 split=no
// run: ranks=5 on=ib args="whole 4 40000" VERBATIM_P2P_IB_EAGER_LIMIT=1K only=full limit=600 split=no
// run: ranks=9 on=mixed hosts=3 args="split 3 10000" only=full limit=600
// run: ranks=5 on=tcp hosts=3 args="whole 1 20000" VERBATIM_P2P_TCP_EAGER_LIMIT=1K only=quick
// run: ranks=9 on=tcp hosts=3 args="split 3 100000" only=full limit=600
#include "model.h"
#include "support/settings.h"

static const struct family {
    const char *name;
    enum collective first, last;
} families[] = {
    {"barrier", BARRIER, BARRIER},
    {"bcast", BCAST, BCAST},
    {"gather", GATHER, GATHER},
    {"gatherv", GATHERV, GATHERV},
    {"scatter", SCATTER, SCATTER},
    {"scatterv", SCATTERV, SCATTERV},
    {"allgather", ALLGATHER, ALLGATHER},
    {"allgatherv", ALLGATHERV, ALLGATHERV},
    {"alltoall", ALLTOALL, ALLTOALL},
    {"alltoallv", ALLTOALLV, ALLTOALLW},
    {"reduce", REDUCE, REDUCE},
    {"allreduce", ALLREDUCE, ALLREDUCE},
    {"reduce_scatter", REDUCE_SCATTER, REDUCE_SCATTER_BLOCK},
    {"scan", SCAN, SCAN},
    {"exscan", EXSCAN, EXSCAN},
};

static int rounds, most_items;
static struct rng rng;

// A call that every algorithm can serve, where the ranks' places allow it at all.
static void check_that_it_is_taken(const struct family *family, const char *algorithm)
{
    char name[96];
    snprintf(name, sizeof name, "coll_%s_%s", family->name, algorithm);
    struct counter uses = counter_start(name);
    struct trial *trial = trial_new(MPI_COMM_WORLD, family->first, 0, &rng);
    trial->form = BLOCKING;
    trial->operation = SUM;
    trial->in_place = false;
    trial->items = 40;
    trial_run(trial, name);
    bool serves = strcmp(algorithm, "shared") == 0      ? test_is_on("shm")
                  : strcmp(algorithm, "two_level") == 0 ? test_spans_hosts()
                                                        : true;
    CHECK_EQ(counter_finish(uses), serves);
}

static void try_family(MPI_Comm comm, const struct family *family, const char *algorithm)
{
    bool is_host_aware = strcmp(algorithm, test_is_on("shm") ? "shared" : "two_level") == 0;
    for (int round = 0; round < (is_host_aware ? 4 : 1) * rounds; round++) {
        setting_write("COLL_RADIX", rng_between(&rng, 3, 5));
        for (enum collective collective = family->first; collective <= family->last; collective++) {
            bool has_many_blocks = collective >= GATHER && collective != REDUCE &&
                                   collective != ALLREDUCE && collective < SCAN;
            int most = has_many_blocks ? most_items / 2 : most_items * 2;
            trial_run(trial_new(comm, collective, most, &rng), algorithm);
        }
    }
}

static void try_all(MPI_Comm comm)
{
    for (const struct family *family = families; family < families + LENGTH(families); family++) {
        char setting[64], algorithm[64];
        snprintf(setting, sizeof setting, "COLL_%s", family->name);
        for (int choice = 0; setting_choice(setting, choice, algorithm); choice++) {
            setting_write(setting, choice);
            if (comm == MPI_COMM_WORLD && choice > 0)
                check_that_it_is_taken(family, algorithm);
            try_family(comm, family, algorithm);
        }
        setting_write(setting, 0);
    }
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    model_start();
    CHECK_EQ(argc, 4);
    rounds = (int)strtol(argv[2], NULL, 10);
    most_items = (int)strtol(argv[3], NULL, 10);
    rng = rng_stream(0);
    try_all(MPI_COMM_WORLD);

    // Shuffled, so that a host's ranks are not consecutive.
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    for (int smaller = 1; strcmp(argv[1], "split") == 0 && smaller <= size / 2; smaller++) {
        MPI_Comm part;
        int place = rank * 2 % size;
        CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, place < smaller, place, &part));
        rng = rng_stream(smaller);
        try_all(part);
        CHECK_OK(MPI_Comm_free(&part));
    }
    model_finish();
    return MPI_Finalize();
}
