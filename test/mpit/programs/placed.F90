! A barrier through the module that INTERFACE names, for the test of call sites.
program placed
    use INTERFACE
    integer :: rank, error
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Barrier(MPI_COMM_WORLD, error) ! waits
    call MPI_Finalize(error)
end program
