// For choice.sh: choice_meeting accept|connect FILE. Two jobs meet at the port that FILE names, and
// each rank prints by which transport its messages to the other job went.
#include "support/mpi_check.h"
#include "support/random.h"

enum { LARGE = 300000 };

static void pass_name(bool accepts, const char *path, char *port)
{
    if (accepts) {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK_LT(strlen(port), 256);
    }
    FILE *file = fopen(path, accepts ? "w" : "r"); // A FIFO.
    CHECK(file && (accepts ? fputs(port, file) >= 0 : !!fgets(port, MPI_MAX_PORT_NAME, file)));
    CHECK_EQ(fclose(file), 0);
}

int main(int count, char **arguments)
{
    CHECK_EQ(count, 3);
    CHECK_OK(MPI_Init(NULL, NULL));
    bool accepts = strcmp(arguments[1], "accept") == 0;
    int rank = rank_in(MPI_COMM_WORLD), last = size_of(MPI_COMM_WORLD) - 1,
        root = accepts ? last : 0;
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == root)
        pass_name(accepts, arguments[2], port);
    MPI_Comm other;
    CHECK_OK((accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, root,
                                                            MPI_COMM_WORLD, &other));
    // The first host of either job is this one, so each rank takes the other's opposite.
    struct counter by_verbs = counter_start("p2p_ib_rendezvous_messages");
    struct counter by_tcp = counter_start("p2p_tcp_rendezvous_messages");
    char *out = test_alloc(LARGE), *in = test_alloc(LARGE);
    pattern_fill(out, LARGE, accepts);
    CHECK_OK(MPI_Sendrecv(out, LARGE, MPI_BYTE, last - rank, 0, in, LARGE, MPI_BYTE, last - rank, 0,
                          other, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, LARGE, !accepts);
    printf("%s: ib %d, tcp %d\n", arguments[1], (int)counter_finish(by_verbs),
           (int)counter_finish(by_tcp));
    free(out);
    free(in);
    CHECK_OK(MPI_Comm_disconnect(&other));
    CHECK_OK(MPI_Finalize());
    return 0;
}
