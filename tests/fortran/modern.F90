! The module mpi_f08, as far as MPICH's can build it too. Open MPI 4's has no large counts or sections.
module callbacks
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08
  implicit none
  integer :: last_error = MPI_SUCCESS
contains
  subroutine multiply(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call c_f_pointer(invec, a, [len])
    call c_f_pointer(inoutvec, b, [len])
    if (datatype == MPI_INTEGER) b = a * b
  end subroutine

  subroutine record_error(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(error_code, last_error)
  end subroutine
end module

program modern
  use callbacks
  implicit none
  integer(MPI_ADDRESS_KIND) :: value
  integer(MPI_COUNT_KIND) :: count
  integer :: rank, key, i, ierr, numbers(8)
  integer, asynchronous :: grid(4, 4)
  type(MPI_Op) :: op
  type(MPI_Comm) :: clone
  type(MPI_Errhandler) :: handler
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  logical :: found
#ifdef DUNLIN
  type(MPI_Comm) :: survivors
  interface
    integer function get_barrier_count() bind(c)
    end function
    integer function get_attribute_call_count() bind(c)
    end function
  end interface
#endif

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)

  numbers = [(i + rank, i = 1, 8)]
  call MPI_Op_create(multiply, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, numbers, 8, MPI_INTEGER, op, MPI_COMM_WORLD)
  if (any(numbers /= [(i * (i + 1), i = 1, 8)])) stop 1

#ifndef OPEN_MPI_4
  grid = 0
  count = 4
  call MPI_Irecv(grid(2, :), 4, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD, request)
  call MPI_Send(numbers(8:1:-2), count, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD)
  call MPI_Wait(request, status)
  call MPI_Get_count(status, MPI_INTEGER, count)
  if (any(grid(2, :) /= [72, 42, 20, 6]) .or. sum(grid) /= 140) stop 2
  if (count /= 4 .or. status%MPI_TAG /= 3 .or. request /= MPI_REQUEST_NULL) stop 3
#endif

  value = 17
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, value)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value + 1)
  call MPI_Comm_dup(MPI_COMM_WORLD, clone)
  call MPI_Comm_get_attr(clone, key, value, found)
  if (.not. found .or. value /= 18) stop 4

  call MPI_Comm_create_errhandler(record_error, handler)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler)
  call MPI_Send(rank, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD, ierr)
  if (ierr == MPI_SUCCESS .or. last_error /= MPI_ERR_RANK) stop 5

#ifdef DUNLIN
  call MPI_Barrier(MPI_COMM_WORLD)
  if (get_barrier_count() /= 1) stop 6
  if (get_attribute_call_count() /= 3) stop 7

  call MPIX_Comm_revoke(clone)
  call MPIX_Comm_is_revoked(clone, found)
  call MPIX_Comm_shrink(clone, survivors)
  i = ishft(1, rank) + 4
  call MPIX_Comm_agree(survivors, i)
  if (.not. found .or. i /= 4) stop 8
#endif
  call MPI_Finalize
  if (rank == 0) print '(a)', 'passed'
end program
