// Ranks are killed at seeded moments while communicators of every kind are made, used and freed,
// or while the ranks agree or shrink. No call hangs or gives a wrong result.
//
// run: ranks=12 on=shm mpirun="--with-ft"
// run: ranks=5 on=ib,mixed mpirun="--with-ft"
// run: ranks=30 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=5 on=tcp mpirun="--with-ft" only=full
#include "kills.h"

static int create_from_even_ranks(MPI_Comm comm, int way, MPI_Comm *made)
{
    MPI_Group all, even;
    CHECK_OK(MPI_Comm_group(comm, &all));
    CHECK_OK(MPI_Group_range_incl(all, 1, (int[][3]){{0, size_of(comm) - 1, 2}}, &even));
    int code = way ? MPI_Comm_create(comm, even, made) : MPI_Comm_create_group(comm, even, 0, made);
    CHECK_OK(MPI_Group_free(&even));
    CHECK_OK(MPI_Group_free(&all));
    return code;
}

static int duplicate_in_background(MPI_Comm comm, MPI_Comm *made)
{
    MPI_Request request;
    CHECK_OK(MPI_Comm_idup(comm, made, &request));
    int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS)
        CHECK_OK(MPI_Comm_free(made));
    return code;
}

static int create_topology(MPI_Comm comm, int way, MPI_Comm *made)
{
    int rank = rank_in(comm), size = size_of(comm), one = 1;
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (way == 0)
        return MPI_Cart_create(comm, 1, &size, &one, 0, made);
    if (way == 1)
        return MPI_Graph_create(comm, 2, (int[]){1, 2}, (int[]){1, 0}, 0, made);
    if (way == 2)
        return MPI_Dist_graph_create(comm, 1, &rank, &one, &right, &one, MPI_INFO_NULL, 0, made);
    return MPI_Dist_graph_create_adjacent(comm, 1, &left, &one, 1, &right, &one, MPI_INFO_NULL, 0,
                                          made);
}

enum { WAYS_FOR_ANY = 3, WAYS = 10 };

// The first ways suit an intercommunicator too.
static bool derive(MPI_Comm parent, MPI_Comm comm, int way, struct rng *rng)
{
    MPI_Comm made = MPI_COMM_NULL;
    int code = way == 0   ? MPI_Comm_dup(comm, &made)
               : way == 1 ? duplicate_in_background(comm, &made)
               : way == 2 ? MPI_Comm_split(comm, rank_in(comm) % 2, 0, &made)
               : way == 3 ? MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made)
               : way < 6  ? create_from_even_ranks(comm, way - 4, &made)
                          : create_topology(comm, way - 6, &made);
    return use_and_free(parent, goes_on(comm, SUCCEEDED(code)), made, rng_one_in(rng, 2));
}

static bool use_intercomm(MPI_Comm comm, MPI_Comm inter, struct rng *rng)
{
    if (rng_one_in(rng, 2))
        return derive(comm, inter, (int)rng_below(rng, WAYS_FOR_ANY), rng);
    MPI_Comm merged = MPI_COMM_NULL;
    bool good = GOES_ON(inter, MPI_Intercomm_merge(inter, 0, &merged));
    return use_and_free(comm, good, merged, false);
}

// The halves are irregular where they are large enough, so that their leaders swap lists.
static bool join_halves(MPI_Comm comm, struct rng *rng)
{
    int rank = rank_in(comm), side = rank % 2;
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    bool good =
        all_go_on(comm, SUCCEEDED(MPI_Comm_split(comm, side, rank < 2 ? -1 : rank % 4, &half)));
    good = good &&
           all_go_on(comm, GOES_ON(half, MPI_Intercomm_create(half, 0, comm, !side, 0, &inter)));
    good = good && use_intercomm(comm, inter, rng);
    if (inter != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&inter));
    if (half != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_free(&half));
    return good;
}

// Every other member of `comm`, from `first`, or all with a stride of 1.
static MPI_Group members_in(MPI_Session session, MPI_Comm comm, int first, int stride)
{
    int ranks[32], in_job[32], count = 0;
    for (int rank = first; rank < size_of(comm); rank += stride)
        ranks[count++] = rank;
    MPI_Group members, world, job, group;
    CHECK_OK(MPI_Comm_group(comm, &members));
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    CHECK_OK(MPI_Group_translate_ranks(members, count, ranks, world, in_job));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &job));
    CHECK_OK(MPI_Group_incl(job, count, in_job, &group));
    CHECK_OK(MPI_Group_free(&job));
    CHECK_OK(MPI_Group_free(&world));
    CHECK_OK(MPI_Group_free(&members));
    return group;
}

static bool run_session(MPI_Comm comm, bool is_inter)
{
    MPI_Session session;
    MPI_Comm made = MPI_COMM_NULL;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    int side = is_inter ? rank_in(comm) % 2 : 0;
    MPI_Group ours = members_in(session, comm, side, 1 + is_inter);
    MPI_Group theirs = members_in(session, comm, !side, 2);
    int code =
        is_inter ? MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "tag", MPI_INFO_NULL,
                                                    MPI_ERRORS_RETURN, &made)
                 : MPI_Comm_create_from_group(ours, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
    bool good = use_and_free(comm, SUCCEEDED(code), made, false);
    CHECK_OK(MPI_Group_free(&theirs));
    CHECK_OK(MPI_Group_free(&ours));
    CHECK_OK(MPI_Session_finalize(&session));
    return good;
}

static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    (void)step;
    switch (rng_below(rng, 6)) {
    case 0:
        return join_halves(comm, rng);
    case 1:
        return run_session(comm, rng_one_in(rng, 2));
    case 2: // Straight on to agreeing, so that many deaths fall within that.
        return true;
    default:
        return derive(comm, comm, (int)rng_below(rng, WAYS), rng);
    }
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    work_and_finalize(work);
    return 0;
}
