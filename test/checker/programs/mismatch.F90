! Rank 1 receives reals for integers, through the interface that is defined. The sections are right.
program mismatch
#if defined(F08)
    use mpi_f08
    type(MPI_Request) :: requests(2)
#elif defined(MODULE)
    use mpi
    integer :: requests(2)
#else
    include 'mpif.h'
#endif
    integer :: rank, error
    integer, asynchronous :: data(8) = 0
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    if (rank == 0) call MPI_Send(data, 2, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
    if (rank == 1) call MPI_Recv(data, 2, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
#if defined(SECTIONS)
    call MPI_Irecv(data(1::2), 4, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(data(8:2:-2), 4, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Iallreduce(data(1::2), data(2::2), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), error)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
#endif
    call MPI_Finalize(error)
end program
