// Spawned jobs talk to their parents, to each other and to their own children. The program starts
// itself, with its role as an argument.
//
// run: ranks=2 on=shm,ib,mixed
// run: on=shm
// run: ranks=2 on=mixed device=mlx5 VERBATIM_P2P_ENDPOINTS=5
// run: on=ib device=strict
// run: ranks=2 on=pair only=full
// run: ranks=2 on=tcp
// run: on=tcp
// run: ranks=2 on=tcp VERBATIM_TRANSPORT=tcp VERBATIM_P2P_ENDPOINTS=5 only=full
// run: ranks=2 on=tcp VERBATIM_TRANSPORT=tcp VERBATIM_TCP_MAX_CONNECTIONS=2
#include "members.h"
#include "support/random.h"
#include <limits.h>

static char program[PATH_MAX];
static int me;

// Large enough for a rendezvous.
static void swap_bulk(MPI_Comm inter)
{
    static char out[300000], in[sizeof out];
    int remote_size;
    CHECK_OK(MPI_Comm_remote_size(inter, &remote_size));
    if (rank_in(inter) != size_of(inter) - 1)
        return;
    pattern_fill(out, sizeof out, 5);
    CHECK_OK(MPI_Sendrecv(out, sizeof out, MPI_BYTE, remote_size - 1, 0, in, sizeof in, MPI_BYTE,
                          remote_size - 1, 0, inter, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, sizeof in, 5);
}

static MPI_Comm spawn(MPI_Comm comm, int count, char *role)
{
    MPI_Comm children;
    int codes[2] = {-1, -1}, root = size_of(comm) - 1;
    bool is_root = rank_in(comm) == root;
    CHECK_OK(MPI_Comm_spawn(is_root ? program : NULL, (char *[]){role, NULL}, is_root ? count : -1,
                            MPI_INFO_NULL, root, comm, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == (count > 1 ? MPI_SUCCESS : -1));
    return children;
}

static MPI_Comm merged(MPI_Comm inter, int high)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Intercomm_merge(inter, high, &comm));
    return comm;
}

static int remote_size_of(MPI_Comm inter)
{
    int size;
    CHECK_OK(MPI_Comm_remote_size(inter, &size));
    return size;
}

// Parents are labelled from 0, their first children from 10, and the second from 20. The second
// meet the first through the parents' rank 0.
static void be_parent(void)
{
    int size = size_of(MPI_COMM_WORLD);
    MPI_Comm first = spawn(MPI_COMM_WORLD, 2, "first"), second, bridge;
    check_reaches(first, me, members_from(10, 2));
    swap_bulk(first);
    MPI_Comm family = merged(first, 0);
    check_reaches(family, me, members_joined(members_from(0, size), members_from(10, 2)));

    char folder[PATH_MAX];
    CHECK(getcwd(folder, sizeof folder));
    MPI_Info infos[] = {info_with("wdir", "/"), MPI_INFO_NULL};
    char **arguments[] = {(char *[]){"second", "a 'b' $HOME;", "/", NULL},
                          (char *[]){"second", "a 'b' $HOME;", folder, NULL}};
    CHECK_OK(MPI_Comm_spawn_multiple(2, (char *[]){program, program}, arguments, (int[]){1, 1},
                                     infos, 0, MPI_COMM_WORLD, &second, MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Info_free(&infos[0]));
    CHECK_OK(MPI_Intercomm_create(family, 0, second, 0, 5, &bridge));
    check_and_free(bridge, me, members_from(20, 2));
    CHECK_OK(MPI_Comm_free(&family));
    CHECK_OK(MPI_Comm_disconnect(&first));
    CHECK_OK(MPI_Comm_disconnect(&second));
}

static void be_first_child(MPI_Comm parent)
{
    struct members parents = members_from(0, remote_size_of(parent));
    check_reaches(parent, 10 + me, parents);
    swap_bulk(parent);
    MPI_Comm family = merged(parent, 1), bridge;
    check_reaches(family, 10 + me, members_joined(parents, members_from(10, 2)));
    CHECK_OK(MPI_Intercomm_create(family, 0, MPI_COMM_NULL, 0, 5, &bridge));
    check_and_free(bridge, 10 + me, members_from(20, 2));
    CHECK_OK(MPI_Comm_free(&family));
}

static void be_second_child(MPI_Comm parent, char **argv)
{
    char folder[PATH_MAX];
    int *command, flag;
    CHECK_TEXT(argv[2], "a 'b' $HOME;");
    CHECK_TEXT(getcwd(folder, sizeof folder), argv[3]);
    CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void *)&command, &flag));
    CHECK(flag && *command == me);
    MPI_Comm bridge;
    CHECK_OK(MPI_Intercomm_create(MPI_COMM_WORLD, 0, parent, 0, 5, &bridge));
    check_and_free(bridge, 20 + me,
                   members_joined(members_from(0, remote_size_of(parent)), members_from(10, 2)));
    if (me == 1) // Nobody disconnects from this one.
        check_and_free(spawn(MPI_COMM_SELF, 1, "grandchild"), 21, members_from(30, 1));
}

static void check_failure_to_start(void)
{
    MPI_Comm children;
    int codes[2], length;
    char text[MPI_MAX_ERROR_STRING];
    int code = MPI_Comm_spawn("./no-such-program", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0,
                              MPI_COMM_WORLD, &children, codes);
    CHECK_CLASS(code, MPI_ERR_SPAWN);
    CHECK_CLASS(codes[1], MPI_ERR_SPAWN);
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_CONTAINS(text, "no-such-program");
    CHECK_CLASS(MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                               &children, MPI_ERRCODES_IGNORE),
                MPI_ERR_ARG);
}

int main(int argc, char **argv)
{
    CHECK_GT(readlink("/proc/self/exe", program, sizeof program - 1), 0);
    CHECK_OK(MPI_Init(&argc, &argv));
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    MPI_Comm parent;
    CHECK_OK(MPI_Comm_get_parent(&parent));
    CHECK_EQ(parent == MPI_COMM_NULL, argc == 1);
    test_case("%s", argc > 1 ? argv[1] : "parent");
    if (argc == 1) {
        check_failure_to_start();
        be_parent();
    } else if (strcmp(argv[1], "grandchild") == 0) {
        check_reaches(parent, 30, members_from(21, 1));
    } else {
        if (strcmp(argv[1], "first") == 0)
            be_first_child(parent);
        else
            be_second_child(parent, argv);
        CHECK_OK(MPI_Comm_disconnect(&parent));
        CHECK_OK(MPI_Comm_get_parent(&parent));
        CHECK_EQ(parent, MPI_COMM_NULL);
    }
    CHECK_OK(MPI_Finalize());
    return 0;
}
