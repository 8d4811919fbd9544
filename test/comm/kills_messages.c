// Ranks are killed at seeded moments while they pass messages round a ring in every form. Every
// call ends, with the right bytes or an error, and every request can be freed.
//
// run: ranks=12 on=shm mpirun="--with-ft"
// run: ranks=5 on=ib,mixed mpirun="--with-ft"
// run: ranks=5 on=mixed device=mlx5 mpirun="--with-ft" VERBATIM_P2P_ENDPOINTS=5 deny=membarrier
// run: ranks=30 on=shm mpirun="--with-ft" only=full limit=300
// run: ranks=5 on=tcp mpirun="--with-ft" VERBATIM_TRANSPORT=tcp
// run: ranks=8 on=tcp mpirun="--with-ft" VERBATIM_TRANSPORT=tcp VERBATIM_TCP_MAX_CONNECTIONS=2
#include "kills.h"

enum { LARGEST = 400000, PARTITIONS = 4 };

static char out[LARGEST], in[LARGEST];

struct ring {
    MPI_Comm comm;
    int left, right, bytes;
};

static bool ends_well(struct ring ring, MPI_Request *request)
{
    int class, code = MPI_Wait(request, MPI_STATUS_IGNORE);
    CHECK_OK(MPI_Error_class(code, &class));
    if (class != MPIX_ERR_PROC_FAILED_PENDING)
        return GOES_ON(ring.comm, code);
    CHECK_OK(MPIX_Comm_revoke(ring.comm));
    SUCCEEDED(MPI_Wait(request, MPI_STATUS_IGNORE));
    return false;
}

static bool receive(struct ring ring, struct rng *rng)
{
    MPI_Comm comm = ring.comm;
    MPI_Message message;
    MPI_Request request;
    int source = rng_one_in(rng, 3) ? MPI_ANY_SOURCE : ring.left, found = 0;
    switch (rng_below(rng, 5)) {
    case 0:
        return GOES_ON(comm, MPI_Probe(source, 0, comm, MPI_STATUS_IGNORE)) &&
               GOES_ON(comm, MPI_Recv(in, LARGEST, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE));
    case 1:
        return GOES_ON(comm, MPI_Mprobe(source, 0, comm, &message, MPI_STATUS_IGNORE)) &&
               GOES_ON(comm, MPI_Mrecv(in, LARGEST, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    case 2:
        while (!found)
            if (!GOES_ON(comm, MPI_Improbe(source, 0, comm, &found, &message, MPI_STATUS_IGNORE)))
                return false;
        return GOES_ON(comm, MPI_Imrecv(in, LARGEST, MPI_BYTE, &message, &request)) &&
               ends_well(ring, &request);
    case 3:
        return GOES_ON(comm, MPI_Irecv(in, LARGEST, MPI_BYTE, source, 0, comm, &request)) &&
               ends_well(ring, &request);
    default:
        return GOES_ON(comm, MPI_Recv(in, LARGEST, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE));
    }
}

static bool send_and_receive(struct ring ring, struct rng *rng)
{
    __typeof__(MPI_Isend) *sends[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    static char buffer[LARGEST + MPI_BSEND_OVERHEAD];
    CHECK_OK(MPI_Comm_attach_buffer(ring.comm, buffer, sizeof buffer));
    MPI_Request request = MPI_REQUEST_NULL;
    bool good = GOES_ON(ring.comm, sends[rng_below(rng, 3)](out, ring.bytes, MPI_BYTE, ring.right,
                                                            0, ring.comm, &request));
    good = good && receive(ring, rng);
    good &= ends_well(ring, &request);
    void *address;
    int size;
    return GOES_ON(ring.comm, MPI_Comm_detach_buffer(ring.comm, (void *)&address, &size)) && good;
}

static bool exchange(struct ring ring, int way)
{
    MPI_Comm comm = ring.comm;
    MPI_Request request;
    int bytes = ring.bytes, left = ring.left, right = ring.right;
    memcpy(in, out, way < 2 ? 0 : bytes);
    int code =
        way == 0 ? MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, comm,
                                MPI_STATUS_IGNORE)
        : way == 1 ? MPI_Isendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0,
                                   comm, &request)
        : way == 2
            ? MPI_Sendrecv_replace(in, bytes, MPI_BYTE, right, 0, left, 0, comm, MPI_STATUS_IGNORE)
            : MPI_Isendrecv_replace(in, bytes, MPI_BYTE, right, 0, left, 0, comm, &request);
    return GOES_ON(comm, code) && (way % 2 == 0 || ends_well(ring, &request));
}

static bool start_twice(struct ring ring, bool in_partitions)
{
    MPI_Comm comm = ring.comm;
    MPI_Request both[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int part = ring.bytes / PARTITIONS;
    bool good =
        GOES_ON(comm, in_partitions
                          ? MPI_Precv_init(in, PARTITIONS, part, MPI_BYTE, ring.left, 0, comm,
                                           MPI_INFO_NULL, &both[0])
                          : MPI_Recv_init(in, LARGEST, MPI_BYTE, ring.left, 0, comm, &both[0])) &&
        GOES_ON(comm, in_partitions ? MPI_Psend_init(out, PARTITIONS, part, MPI_BYTE, ring.right, 0,
                                                     comm, MPI_INFO_NULL, &both[1])
                                    : MPI_Send_init(out, ring.bytes, MPI_BYTE, ring.right, 0, comm,
                                                    &both[1]));
    for (int round = 0; good && round < 2; round++) {
        good = GOES_ON(comm, MPI_Startall(2, both));
        for (int ready = 0; good && in_partitions && ready < PARTITIONS; ready++)
            good = GOES_ON(comm, MPI_Pready(ready, both[1]));
        good &= ends_well(ring, &both[0]);
        good &= ends_well(ring, &both[1]);
    }
    for (int at = 0; at < 2; at++)
        if (both[at] != MPI_REQUEST_NULL)
            CHECK_OK(MPI_Request_free(&both[at]));
    return good;
}

static bool work(MPI_Comm comm, struct rng *rng, int step)
{
    int rank = rank_in(comm), size = size_of(comm), way = (int)rng_below(rng, 10);
    struct ring ring = {comm, (rank + size - 1) % size, (rank + 1) % size,
                        (int)rng_size(rng, LARGEST) / PARTITIONS * PARTITIONS};
    pattern_fill(out, ring.bytes, step + rank);
    bool good = way < 4   ? exchange(ring, way)
                : way < 6 ? start_twice(ring, way == 5)
                          : send_and_receive(ring, rng);
    if (good)
        CHECK_PATTERN(in, ring.bytes, step + ring.left);
    return good;
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    work_and_finalize(work);
    return 0;
}
