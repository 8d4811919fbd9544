! What the standard lacks or forbids, but MPICH's or Open MPI's Fortran programs use.
program lenient
    use mpi_f08
    implicit none
    integer :: field(8) = 1, ranks, answer
    logical :: is_supported = .true.

    call MPI_Init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Bcast(field, 0, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD)
    call MPI_Allgather(field(1:3:2), 0, MPI_DATATYPE_NULL, field(2::2), 0, MPI_DATATYPE_NULL, MPI_COMM_WORLD)
    call MPI_Allreduce(field, field, 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (any(field /= ranks)) stop 1
    call ask(answer, is_supported)
    if (answer /= 0 .or. is_supported) stop 2
    call MPI_Finalize()
end

subroutine ask(answer, is_supported)
    integer :: answer, ierror
    logical :: is_supported
    answer = 1
    call MPIX_Query_cuda_support(answer)
    call MPIX_GPU_query_support(0, is_supported, ierror)
    if (ierror /= 0) stop 3
end
