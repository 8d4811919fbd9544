// A spawn opens a TCP port only if its children may be on another host.
//
// run: ranks=1 on=host args=here
// run: on=host args=here
// run: ranks=1 on=tcp args=elsewhere
#include "sockets.h"
#include "support/mpi_check.h"

static int count_listeners(void)
{
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        count += socket_state(fd) == TCP_LISTEN;
    return count;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    bool is_elsewhere = strcmp(argv[1], "elsewhere") == 0;
    MPI_Comm other;
    CHECK_OK(MPI_Comm_get_parent(&other));
    if (other == MPI_COMM_NULL) {
        CHECK_EQ(count_listeners(), 0);
        MPI_Info info;
        CHECK_OK(MPI_Info_create(&info));
        CHECK_OK(MPI_Info_set(info, "host", is_elsewhere ? "node2" : "localhost"));
        CHECK_OK(MPI_Comm_spawn(argv[0], argv + 1, 2, info, 0, MPI_COMM_SELF, &other,
                                MPI_ERRCODES_IGNORE));
        CHECK_OK(MPI_Info_free(&info));
    }
    CHECK_OK(MPI_Barrier(other));
    CHECK_EQ(count_listeners(), is_elsewhere);
    CHECK_OK(MPI_Comm_disconnect(&other));
    return MPI_Finalize();
}
