! mpi_f08 as of MPI 3.1, with contiguous buffers, on two ranks. Handles as class(*), their operators
! and MPI_Sizeof take symbols from the modules' library.
program plain_f08
    use mpi_f08
    implicit none
    integer :: rank, peer

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    peer = 1 - rank
    call handles()
    call messages()
    call callbacks()
    call MPI_Finalize()
contains
    subroutine handles()
        class(*), allocatable :: comm, op, status
        type(MPI_Status) :: given
        real(8) :: matrix(2, 2)
        integer :: size
        allocate(comm, source=MPI_COMM_SELF)
        allocate(op, source=MPI_SUM)
        allocate(status, source=given)
        if (same_type_as(comm, op) .or. storage_size(comm) /= 32) stop 1
        if (storage_size(status) /= storage_size(given)) stop 2
        if (transfer(comm, MPI_COMM_NULL) /= MPI_COMM_SELF) stop 3
        call MPI_Sizeof(matrix, size)
        if (size /= 8) stop 4
        call MPI_F_sync_reg(matrix)
    end subroutine

    subroutine messages()
        use, intrinsic :: iso_c_binding, only: c_intptr_t, c_ptr
        integer, target, asynchronous :: space(200), in(4)
        integer :: count
        type(c_ptr) :: detached
        type(MPI_Request) :: requests(2)
        type(MPI_Status) :: statuses(2)
        call MPI_Buffer_attach(space, 800)
        requests(1) = MPI_REQUEST_NULL
        call MPI_Irecv(in, 4, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2))
        call MPI_Bsend([rank, 8, 9], 3, MPI_INTEGER, peer, 7, MPI_COMM_WORLD)
        call MPI_Waitall(2, requests, statuses)
        call MPI_Get_count(statuses(2), MPI_INTEGER, count)
        if (any(in(:3) /= [peer, 8, 9]) .or. count /= 3 .or. requests(2) /= MPI_REQUEST_NULL) stop 5
        if (statuses(2)%MPI_SOURCE /= peer .or. statuses(2)%MPI_TAG /= 7) stop 6
        call MPI_Buffer_detach(detached, count)
        if (transfer(detached, 0_c_intptr_t) /= loc(space) .or. count /= 800) stop 7
    end subroutine

    subroutine callbacks()
        procedure(MPI_User_function) :: multiply
        integer(MPI_ADDRESS_KIND) :: value
        integer :: factor, key
        logical :: found
        type(MPI_Comm) :: copy
        type(MPI_Op) :: op
        factor = rank + 2
        call MPI_Op_create(multiply, .true., op)
        call MPI_Allreduce(MPI_IN_PLACE, factor, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
        if (factor /= 6) stop 8
        value = 2_MPI_ADDRESS_KIND**40
        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, value)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value + 1)
        call MPI_Comm_dup(MPI_COMM_WORLD, copy)
        call MPI_Comm_get_attr(copy, key, value, found)
        if (.not. found .or. value /= 2_MPI_ADDRESS_KIND**40 + 1) stop 9
    end subroutine
end program

subroutine multiply(invec, inoutvec, len, datatype)
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
    use mpi_f08
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    if (datatype /= MPI_INTEGER) stop 20
    call c_f_pointer(invec, in, [len])
    call c_f_pointer(inoutvec, inout, [len])
    inout = inout * in
end subroutine
