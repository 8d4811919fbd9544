// Every collective, in each form, with buffers that the processor may not touch: on either side or
// both, through shared memory and by messages. With "one", only rank 1 has such memory, so its
// general ways meet the others' short ways.
//
// build: static
// run: ranks=2,5 on=shm args=all
// run: ranks=2,3 on=shm args=one
// run: ranks=17 on=shm args=one only=full
// run: ranks=3 on=shm args=one VERBATIM_COLL_SHARED_COMMS=0
// run: ranks=5 on=mixed args=all device=strict
// run: ranks=5 on=mixed args=all device=mlx5 VERBATIM_COLL_FLAT_RANKS=1
// run: ranks=5 on=tcp args=all only=full
#include "model.h"
#include "support/device_memory.h"
#include "warm.h"

static bool has_device;
static struct rng placing; // This rank's own.

// Returns the host's buffer.
static uint32_t *move_to_device(struct side *side)
{
    uint32_t *host = side->words;
    if (has_device && !rng_one_in(&placing, 3))
        side->words = device_alloc(host, side->bytes);
    return host;
}

static void move_back(struct side *side, uint32_t *host)
{
    memmove(host, device_view(side->words), side->bytes);
    side->words = host;
}

static void check_trial(struct trial *trial)
{
    trial_prepare(trial, "memory kinds");
    uint32_t *sent = move_to_device(&trial->send), *received = move_to_device(&trial->receive);
    CHECK_OK(trial_call(trial));
    if (trial->form == PERSISTENT)
        CHECK_OK(MPI_Start(&trial->request));
    if (trial->form != BLOCKING)
        CHECK_OK(MPI_Wait(&trial->request, MPI_STATUS_IGNORE));
    if (trial->form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&trial->request));
    move_back(&trial->send, sent);
    move_back(&trial->receive, received);
    trial_check(trial);
    trial_free(trial);
    device_free_all();
}

int main(int argc, char **argv)
{
    static const int most_items[] = {1, 1, 4, 600, 12000};
    CHECK_OK(MPI_Init(&argc, &argv));
    int rank = rank_in(MPI_COMM_WORLD);
    has_device = rank == 1 || strcmp(argv[1], "all") == 0;
    if (has_device)
        device_open();
    placing = rng_stream(1 + rank);
    model_start();
    warm_up(MPI_COMM_WORLD);
    struct rng rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(30, 200); round++) {
        int most = most_items[round % LENGTH(most_items)];
        for (int collective = 0; collective < COLLECTIVES; collective++)
            check_trial(trial_new(MPI_COMM_WORLD, collective, most, &rng));
        // Most random reductions are ones that shared memory does not serve.
        for (int collective = REDUCE; collective <= ALLREDUCE; collective++) {
            struct trial *trial = trial_new(MPI_COMM_WORLD, collective, most, &rng);
            trial->form = BLOCKING;
            trial->operation = SUM;
            check_trial(trial);
        }
    }
    model_finish();
    return MPI_Finalize();
}
