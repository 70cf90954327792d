! The module mpi: info strings, windows, attributes, topologies, files and generalized requests.
program with_module
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi
  implicit none
  integer :: rank, ierr

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call check_info
  call check_window
  call check_graph
  call check_file
  call check_generalized_request
  call MPI_Finalize(ierr)
  if (rank == 0) print '(a)', 'passed'

contains

  subroutine check_info
    integer :: info, length
    character(8) :: value
    logical :: found

    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, ' color ', ' purple ', ierr)
    length = 4
    call MPI_Info_get_string(info, 'color', length, value, found, ierr)
    if (.not. found .or. value /= 'purp' .or. length /= 6) stop 1
    call MPI_Info_get(info, 'shape', 8, value, found, ierr)
    if (found .or. value /= 'purp') stop 2
    call MPI_Info_free(info, ierr)
    call MPI_Sizeof(1d0, length, ierr)
    if (length /= 8) stop 3
  end subroutine

  subroutine check_window
    integer(MPI_ADDRESS_KIND), parameter :: zero = 0, large = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: base, value
    type(c_ptr) :: address
    integer, pointer :: cell
    integer :: win, key, clone
    logical :: found

    call MPI_Win_allocate(zero + 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, ierr)
    call c_f_pointer(transfer(base, address), cell)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Put(rank, 1, MPI_INTEGER, 1 - rank, zero, 1, MPI_INTEGER, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    if (cell /= 1 - rank) stop 11
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, ierr)
    if (value /= base) stop 12
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, ierr)
    if (value /= MPI_WIN_FLAVOR_ALLOCATE) stop 13

    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, key, zero, ierr)
    call MPI_Win_set_attr(win, key, large, ierr)
    call MPI_Win_get_attr(win, key, value, found, ierr)
    if (value /= large) stop 14
    call MPI_Win_free(win, ierr)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, zero, ierr)
    call MPI_Type_set_attr(MPI_REAL, key, -large, ierr)
    call MPI_Type_dup(MPI_REAL, clone, ierr)
    call MPI_Type_get_attr(clone, key, value, found, ierr)
    if (value /= -large) stop 15
  end subroutine

  subroutine check_graph
    integer :: graph, sources, destinations
    logical :: weighted

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, &
      [1 - rank], MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, ierr)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, ierr)
    if (weighted .or. sources /= 1) stop 21
  end subroutine

  subroutine check_file
    integer(MPI_OFFSET_KIND) :: offset
    integer :: file, other

    call MPI_File_open(MPI_COMM_WORLD, 'module_test.dat ', &
      MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, ierr)
    if (file <= 0) stop 30
    offset = 4 * rank
    call MPI_File_write_at_all(file, offset, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_sync(file, ierr)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_File_read_at(file, 4 - offset, other, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_close(file, ierr)
    if (other /= 1 - rank .or. file /= MPI_FILE_NULL) stop 31
  end subroutine

  subroutine check_generalized_request
    integer(MPI_ADDRESS_KIND), volatile :: calls
    integer :: request(1), done, indx(1), statuses(MPI_STATUS_SIZE, 1)
    external :: query, release, cancel

    calls = 0
    call MPI_Grequest_start(query, release, cancel, calls, request(1), ierr)
    call MPI_Cancel(request(1), ierr)
    call MPI_Grequest_complete(request(1), ierr)
    call MPI_Waitsome(1, request, done, indx, statuses, ierr)
    if (calls /= 111 .or. indx(1) /= 1 .or. statuses(MPI_TAG, 1) /= 9) stop 41
  end subroutine
end program

subroutine query(calls, status, ierr)
  use mpi
  integer(MPI_ADDRESS_KIND) :: calls
  integer :: status(MPI_STATUS_SIZE), ierr
  calls = calls + 1
  status(MPI_TAG) = 9
  ierr = MPI_SUCCESS
end subroutine

subroutine release(calls, ierr)
  use mpi
  integer(MPI_ADDRESS_KIND) :: calls
  integer :: ierr
  calls = calls + 10
  ierr = MPI_SUCCESS
end subroutine

subroutine cancel(calls, complete, ierr)
  use mpi
  integer(MPI_ADDRESS_KIND) :: calls
  logical :: complete
  integer :: ierr
  if (.not. complete) calls = calls + 100
  ierr = MPI_SUCCESS
end subroutine
