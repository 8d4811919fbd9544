// Below MPI_THREAD_MULTIPLE, other threads may make the calls that are always thread-safe, and
// local queries, while one thread communicates; also during MPI_Init and MPI_Finalize.
//
// run: ranks=2 on=shm,ib args="funneled"
// run: ranks=2 on=shm args="serialized"
// run: ranks=2 on=shm args="early"
// run: ranks=2 on=shm args="funneled" deny=membarrier
// run: ranks=2 on=tcp args="funneled" only=full
#include "p2p/pair.h"
#include <pthread.h>
#include <stdatomic.h>

static _Atomic bool stops_querying, stops_all;
static _Atomic int64_t side_rounds;

static void make_safe_calls(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int class, length, found;
    CHECK_OK(MPI_Add_error_class(&class));
    CHECK_OK(MPI_Add_error_string(class, "a side thread's"));
    CHECK_OK(MPI_Error_string(class, text, &length));
    CHECK_TEXT(text, "a side thread's");
    CHECK_OK(MPI_Remove_error_string(class));
    CHECK_OK(MPI_Remove_error_class(class));

    MPI_Info info;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, "key", "value"));
    length = sizeof text;
    CHECK_OK(
        MPI_Info_get_string(MPI_Info_fromint(MPI_Info_toint(info)), "key", &length, text, &found));
    CHECK_TEXT(text, "value");
    CHECK_OK(MPI_Info_free(&info));
    side_rounds++;
}

static void *call_at_any_time(void *unused)
{
    for (; !stops_all; usleep(20))
        make_safe_calls();
    return unused;
}

static void *query(void *unused)
{
    for (int size; !stops_querying; usleep(20)) {
        make_safe_calls();
        CHECK_EQ(rank_in(WORLD), rank);
        CHECK_EQ(size_of(WORLD), 2);
        CHECK_OK(MPI_Type_size(MPI_DOUBLE, &size));
        CHECK_EQ(size, sizeof(double));
        CHECK(MPI_Wtime() > 0);
    }
    return unused;
}

static void *converse(void *unused)
{
    struct rng rng = rng_stream(0);
    int64_t before = side_rounds;
    for (int round = 0, is_enough = 0; !is_enough; round++) {
        int size = (int)rng_size(&rng, LARGE);
        if (rank == 0)
            send_pattern(1, round, size);
        expect(1 - rank, round, size);
        if (rank == 1)
            send_pattern(0, round, size);
        is_enough = round >= (test_is_emulated() ? 20 : 500) && side_rounds - before > 100;
        CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &is_enough, 1, MPI_INT, MPI_LAND, WORLD));
    }
    stops_querying = true;
    return unused;
}

static pthread_t start(void *(*body)(void *))
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, NULL), 0);
    return thread;
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    bool is_early = strcmp(argv[1], "early") == 0, in_turns = strcmp(argv[1], "serialized") == 0;
    pthread_t always = is_early ? start(call_at_any_time) : 0;
    start_pair(in_turns ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED);
    meet();
    pthread_t other = start(in_turns ? converse : query);
    (in_turns ? query : converse)(NULL);
    CHECK_EQ(pthread_join(other, NULL), 0);
    if (!is_early)
        always = start(call_at_any_time);
    CHECK_OK(MPI_Finalize());
    stops_all = true;
    return pthread_join(always, NULL);
}
