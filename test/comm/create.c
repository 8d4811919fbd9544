// Every way to make a communicator gives the members that a plain model does.
//
// run: ranks=1,2,7 on=shm
// run: ranks=4 on=ib split=no
// run: ranks=4 on=mixed device=strict
// run: ranks=4 on=tcp only=full limit=300
#include "members.h"
#include "support/random.h"

static int me, size;
static struct rng rng; // The same on all ranks.

struct entries {
    int colors[MOST_RANKS], keys[MOST_RANKS]; // By world rank.
};

static struct entries random_entries(bool some_stay_out)
{
    struct entries entries;
    int colors = (int)rng_between(&rng, 1, 3);
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        bool out = some_stay_out && rng_one_in(&rng, 5);
        entries.colors[rank] = out ? MPI_UNDEFINED : INT32_MAX - (int)rng_below(&rng, colors);
        entries.keys[rank] = (int)rng_between(&rng, -1, 1) * INT32_MAX;
    }
    return entries;
}

static struct members model_split(struct members old, const struct entries *entries)
{
    struct members part = {0};
    for (int64_t key = -INT32_MAX; key <= INT32_MAX; key += INT32_MAX)
        for (const int *label = old.labels; label < old.labels + old.count; label++)
            if (entries->keys[*label] == key && entries->colors[*label] == entries->colors[me] &&
                entries->colors[me] != MPI_UNDEFINED)
                part.labels[part.count++] = *label;
    return part;
}

static MPI_Group group_of(struct members members)
{
    MPI_Group world, group;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    CHECK_OK(MPI_Group_incl(world, members.count, members.labels, &group));
    CHECK_OK(MPI_Group_free(&world));
    return group;
}

static void check_made(MPI_Comm comm, struct members expected)
{
    CHECK_EQ(comm == MPI_COMM_NULL, expected.count == 0);
    if (comm != MPI_COMM_NULL)
        check_and_free(comm, me, expected);
}

static int comparison(MPI_Comm a, MPI_Comm b)
{
    int result;
    CHECK_OK(MPI_Comm_compare(a, b, &result));
    return result;
}

// A message left waiting in the original must not show in its copies.
static void check_copies(MPI_Comm comm, struct members reached)
{
    MPI_Comm copies[3];
    MPI_Request requests[2], wildcard;
    CHECK_OK(MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wildcard));
    CHECK_OK(MPI_Comm_idup(comm, &copies[0], &requests[0]));
    CHECK_OK(MPI_Comm_dup(comm, &copies[1]));
    CHECK_OK(MPI_Comm_idup_with_info(comm, MPI_INFO_NULL, &copies[2], &requests[1]));
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (size_t at = 0; at < LENGTH(copies); at++) {
        CHECK_EQ(comparison(comm, copies[at]), MPI_CONGRUENT);
        check_and_free(copies[at], me, reached);
    }
    MPI_Status status;
    int cancelled;
    CHECK_OK(MPI_Cancel(&wildcard));
    CHECK_OK(MPI_Wait(&wildcard, &status));
    CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK(cancelled);
    CHECK_OK(MPI_Barrier(comm));
}

static void check_parts(void)
{
    struct entries first = random_entries(false), second = random_entries(true);
    struct members outer = model_split(members_from(0, size), &first);
    struct members inner = model_split(outer, &second);
    MPI_Comm comm, made;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, first.colors[me], first.keys[me], &comm));
    check_copies(comm, outer);
    CHECK_OK(MPI_Comm_split(comm, second.colors[me], second.keys[me], &made));
    check_made(made, inner);

    MPI_Group group = group_of(inner);
    CHECK_OK(MPI_Comm_create(comm, group, &made));
    check_made(made, inner);
    CHECK_OK(MPI_Comm_create_group(MPI_COMM_WORLD, group, 99, &made));
    check_made(made, inner);
    CHECK_OK(MPI_Comm_create_from_group(group, "parts", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
    check_made(made, inner);
    CHECK_OK(MPI_Group_free(&group));
    check_and_free(comm, me, outer);
}

static void check_inter_uses(MPI_Comm inter, struct members ours, struct members theirs, bool high)
{
    MPI_Comm made;
    check_copies(inter, theirs);
    CHECK_OK(MPI_Intercomm_merge(inter, high ? 7 : 0, &made));
    CHECK_EQ(comparison(made, inter), MPI_UNEQUAL);
    check_and_free(made, me, high ? members_joined(theirs, ours) : members_joined(ours, theirs));
    CHECK_OK(MPI_Intercomm_merge(inter, 1, &made));
    bool first = rank_in(made) == rank_in(inter);
    check_and_free(made, me, first ? members_joined(ours, theirs) : members_joined(theirs, ours));

    struct entries entries = random_entries(true);
    CHECK_OK(MPI_Comm_split(inter, entries.colors[me], entries.keys[me], &made));
    check_made(made, model_split(theirs, &entries));

    struct members last = {1, {ours.labels[ours.count - 1]}};
    MPI_Group group = group_of(last);
    CHECK_OK(MPI_Comm_create(inter, group, &made));
    check_made(made, (struct members){me == last.labels[0], {theirs.labels[theirs.count - 1]}});
    CHECK_OK(MPI_Group_free(&group));
}

static void check_intercommunicators(void)
{
    struct members all = members_from(0, size), sides[2] = {{0}};
    for (int at = size - 1; at > 0; at--) {
        int other = (int)rng_below(&rng, at + 1), label = all.labels[other];
        all.labels[other] = all.labels[at];
        all.labels[at] = label;
    }
    int cut = (int)rng_between(&rng, 1, size - 1), side = 0, key = 0;
    for (int at = 0; at < size; at++) {
        sides[at >= cut].labels[sides[at >= cut].count++] = all.labels[at];
        if (all.labels[at] == me)
            side = at >= cut, key = at;
    }
    int leaders[2] = {(int)rng_below(&rng, cut), (int)rng_below(&rng, size - cut)};
    MPI_Comm local, inter, other;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, side, key, &local));
    bool leads = rank_in(local) == leaders[side];
    CHECK_OK(MPI_Intercomm_create(local, leaders[side], leads ? MPI_COMM_WORLD : MPI_COMM_NULL,
                                  leads ? sides[!side].labels[leaders[!side]] : -1, 99, &inter));
    CHECK_OK(MPI_Comm_free(&local));
    check_inter_uses(inter, sides[side], sides[!side], side);

    MPI_Group ours, theirs;
    CHECK_OK(MPI_Comm_group(inter, &ours));
    CHECK_OK(MPI_Comm_remote_group(inter, &theirs));
    CHECK_OK(MPI_Intercomm_create_from_groups(ours, leaders[side], theirs, leaders[!side], "sides",
                                              MPI_INFO_NULL, MPI_ERRORS_RETURN, &other));
    CHECK_EQ(comparison(inter, other), MPI_CONGRUENT);
    check_and_free(other, me, sides[!side]);
    check_and_free(inter, me, sides[!side]);
    CHECK_OK(MPI_Group_free(&ours));
    CHECK_OK(MPI_Group_free(&theirs));
}

static const char *name_of(MPI_Comm comm)
{
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    CHECK_OK(MPI_Comm_get_name(comm, name, &length));
    CHECK_EQ(length, strlen(name));
    return name;
}

static const char *hint_of(MPI_Comm comm, const char *key)
{
    MPI_Info info;
    CHECK_OK(MPI_Comm_get_info(comm, &info));
    return take_value(info, key);
}

static void check_names_and_hints(void)
{
    MPI_Comm comm, copy;
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    CHECK_OK(MPI_Info_set(info, "unheard_of", "true"));
    CHECK_OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm));
    CHECK_OK(MPI_Info_set(info, "mpi_assert_no_any_tag", "perhaps"));
    CHECK_OK(MPI_Info_set(info, "mpi_assert_exact_length", "true"));
    CHECK_OK(MPI_Comm_set_info(comm, info));
    CHECK_OK(MPI_Info_free(&info));
    CHECK_TEXT(hint_of(comm, "mpi_assert_no_any_tag"), "true");
    CHECK_TEXT(hint_of(comm, "mpi_assert_exact_length"), "true");
    CHECK(!hint_of(comm, "unheard_of"));

    char name[2 * MPI_MAX_OBJECT_NAME] = "";
    CHECK_TEXT(name_of(MPI_COMM_NULL), "MPI_COMM_NULL");
    CHECK_TEXT(name_of(MPI_COMM_WORLD), "MPI_COMM_WORLD");
    CHECK_OK(MPI_Comm_set_name(comm, memset(name, 'x', sizeof name - 1)));
    CHECK_EQ(strlen(name_of(comm)), MPI_MAX_OBJECT_NAME - 1);
    CHECK_OK(MPI_Comm_set_name(comm, " solver  "));
    CHECK_TEXT(name_of(comm), " solver");

    CHECK_OK(MPI_Comm_dup(comm, &copy));
    CHECK_TEXT(name_of(copy), "");
    CHECK_TEXT(hint_of(copy, "mpi_assert_no_any_tag"), "false");
    CHECK_OK(MPI_Comm_free(&copy));
    CHECK_OK(MPI_Comm_split(comm, 0, -me, &copy));
    CHECK_EQ(comparison(comm, comm), MPI_IDENT);
    CHECK_EQ(comparison(comm, copy), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    CHECK_OK(MPI_Comm_free(&copy));
    CHECK_OK(MPI_Comm_free(&comm));
}

static void check_hosts(void)
{
    int half = size / 2; // `mixed` runs have an even number of ranks.
    struct members host =
        test_spans_hosts() ? members_from(me / half * half, half) : members_from(0, size);
    MPI_Comm made;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
    check_made(made, host);
    const char *const kinds[] = {"mpi_shared_memory", "hwloc://Machine", "hwloc://Unicorn"};
    for (size_t at = 0; at < LENGTH(kinds); at++) {
        MPI_Info info = info_with("mpi_hw_resource_type", kinds[at]);
        int type = at % 2 ? MPI_COMM_TYPE_RESOURCE_GUIDED : MPI_COMM_TYPE_HW_GUIDED;
        CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &made));
        check_made(made, at < 2 ? host : (struct members){0});
        CHECK_OK(MPI_Info_free(&info));
    }
    bool out = me == size - 1;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, out ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, 0,
                                 MPI_INFO_NULL, &made));
    host.count -= host.labels[host.count - 1] == size - 1;
    check_made(made, out ? (struct members){0} : host);
}

static void check_refusals(void)
{
    MPI_Comm comm = MPI_COMM_WORLD, made;
    int number;
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_split_type(comm, 12345, 0, MPI_INFO_NULL, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_remote_size(comm, &number), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_merge(comm, 0, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_create(comm, size, comm, 0, 0, &made), MPI_ERR_RANK);
    // Only the leader can see these two, and it tells the others.
    CHECK_CLASS(MPI_Intercomm_create(comm, 0, comm, size, 0, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Intercomm_create(comm, 0, comm, size - 1, 0, &made), MPI_ERR_RANK);
    MPI_Group all = group_of(members_from(0, size));
    if (size > 1)
        CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, all, &made), MPI_ERR_GROUP);
    CHECK_OK(MPI_Group_free(&all));
    CHECK_OK(MPI_Comm_group(comm, &all));
    MPI_Group stale = all;
    CHECK_OK(MPI_Group_free(&all));
    CHECK_CLASS(MPI_Group_free(&stale), MPI_ERR_GROUP);
    CHECK_OK(MPI_Comm_dup(MPI_COMM_SELF, &made));
    comm = made;
    CHECK_OK(MPI_Comm_free(&made));
    CHECK_CLASS(MPI_Comm_size(comm, &number), MPI_ERR_COMM);
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    rng = rng_stream(0);
    int64_t live = counter_level("comm_live");
    for (int round = 0; round < (test_is_emulated() ? 3 : quick_or_full(20, 500)); round++) {
        test_case("round %d", round);
        check_parts();
        if (size > 1)
            check_intercommunicators();
    }
    test_case("single cases");
    check_names_and_hints();
    check_hosts();
    check_refusals();
    CHECK_EQ(counter_level("comm_live"), live);
    CHECK_OK(MPI_Finalize());
    return 0;
}
