! Built against Open MPI's module: the calls whose handles need converting in arrays and callbacks.
program handle_arrays
  use mpi
  implicit none
  integer :: ring, rank, handler, ierror, i, handled_comm
  integer :: requests(200), values(100), received(100), types(2), counts(2), offsets(2), contents(1)
  integer :: pair, integers(1)
  integer(MPI_ADDRESS_KIND) :: addresses(2)
  common /recorded/ handled_comm
  external record_error

  call MPI_Init(ierror)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., ring, ierror)
  call MPI_Comm_rank(ring, rank, ierror)
  values = [(i + rank, i = 1, 100)]
  do i = 1, 100
    call MPI_Irecv(received(i), 1, MPI_INTEGER, 1 - rank, i, ring, requests(i), ierror)
    call MPI_Isend(values(i), 1, MPI_INTEGER, 1 - rank, i, ring, requests(100 + i), ierror)
  end do
  call MPI_Waitall(200, requests, MPI_STATUSES_IGNORE, ierror)
  if (any(requests /= MPI_REQUEST_NULL) .or. received(100) /= 101 - rank) stop 1

  types = MPI_INTEGER
  counts = 1
  offsets = [0, 4]
  call MPI_Alltoallw(values, counts, offsets, types, received, counts, offsets, types, ring, ierror)
  if (any(received(1:2) /= [1 + rank, 2 + rank])) stop 2
  addresses = offsets
  call MPI_Neighbor_alltoallw(values, counts, addresses, types, received, counts, addresses, types, ring, ierror)
  if (any(received(1:2) /= [3 - rank, 2 - rank])) stop 3

  call MPI_Type_contiguous(2, MPI_REAL, pair, ierror)
  call MPI_Type_get_contents(pair, 1, 0, 1, integers, addresses, contents, ierror)
  if (contents(1) /= MPI_REAL) stop 4

  call MPI_Comm_create_errhandler(record_error, handler, ierror)
  call MPI_Comm_set_errhandler(ring, handler, ierror)
  call MPI_Send(values, 1, MPI_INTEGER, 9, 0, ring, ierror)
  if (ierror /= MPI_ERR_RANK .or. handled_comm /= ring) stop 5
  call MPI_Finalize(ierror)
  if (rank == 0) print '(a)', 'passed'
end program

subroutine record_error(comm, code)
  integer :: comm, code, handled_comm
  common /recorded/ handled_comm
  handled_comm = comm
end subroutine
