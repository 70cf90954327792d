! Array sections in mpi_f08, against Fortran's own array operations.

! Simulates a thread that starts a receive just as another thread's wait returns.
module other_thread
  use mpi_f08
  implicit none
  integer, asynchronous :: other_received(4) = 0
  type(MPI_Request) :: other_request
  interface
    subroutine call_after_next_wait(function) bind(c)
      use iso_c_binding
      type(c_funptr), value :: function
    end subroutine
  end interface
contains
  subroutine start_receive() bind(c)
    call MPI_Irecv(other_received(1::2), 1, MPI_2INTEGER, 0, 1, MPI_COMM_SELF, other_request)
  end subroutine
end module

program sections
  use iso_c_binding, only: c_funloc
  use mpi_f08
  use other_thread
  implicit none
  type :: particle
    real(8) :: mass
    integer :: id
  end type
  integer, asynchronous :: cube(5, 4, 6), line(24), received(24)
  type(particle) :: particles(6)
  integer :: original(5, 4, 6), rank, count, round, i
  type(MPI_Request) :: request
  type(MPI_Win) :: win
  type(MPI_Datatype) :: triple
  type(MPI_File) :: file
  logical :: done

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  original = reshape([(i, i = 1, size(cube))], shape(cube))
  cube = original

  ! Every prefix of a section with three strides, one of them negative.
  line = reshape(cube(1:5:2, 4:1:-2, 2:5), shape(line))
  do count = 0, size(line)
    received = 0
    call MPI_Sendrecv(cube(1:5:2, 4:1:-2, 2:5), count, MPI_INTEGER, 1 - rank, 0, &
      received, size(received), MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    if (any(received(:count) /= line(:count)) .or. any(received(count + 1:) /= 0)) stop 1
  end do

  ! A datatype that spans elements needs a copy, which is written back on completion.
  received = 0
  call MPI_Irecv(received(1::3), 4, MPI_2INTEGER, 1 - rank, 0, MPI_COMM_WORLD, request)
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Send(line, 4, MPI_2INTEGER, 1 - rank, 0, MPI_COMM_WORLD)
  done = .false.
  do while (.not. done)
    call MPI_Test(request, done, MPI_STATUS_IGNORE)
  end do
  if (any(received(1::3) /= line(:8)) .or. sum(received) /= sum(line(:8))) stop 2

  received = 0
  call MPI_Iallgather(cube(rank + 1, :, 1), 4, MPI_INTEGER, received(2::3), 4, MPI_INTEGER, &
    MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(received(2::3) /= [cube(1, :, 1), cube(2, :, 1)])) stop 3

  ! Each start of a persistent request reads the section anew.
  call MPI_Allreduce_init(line(1::2), received(2::2), 12, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
    MPI_INFO_NULL, request)
  do round = 1, 3
    line = round + rank
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(received(2::2) /= 2 * round + 1)) stop 4
  end do
  call MPI_Request_free(request)

  particles = [(particle(1d0, i * rank), i = 1, 6)]
  call MPI_Bcast(particles%id, 6, MPI_INTEGER, 1, MPI_COMM_WORLD)
  if (any(particles%id /= [(i, i = 1, 6)]) .or. any(particles%mass /= 1d0)) stop 5

  call MPI_Win_create(original, int(4 * size(cube), MPI_ADDRESS_KIND), 4, MPI_INFO_NULL, &
    MPI_COMM_WORLD, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(cube(3, 2, :), 6, MPI_INTEGER, 1 - rank, 0_MPI_ADDRESS_KIND, 6, MPI_INTEGER, win)
  call MPI_Win_fence(0, win)
  if (any(cube(3, 2, :) /= [(i, i = 1, 6)])) stop 6

  ! One-sided calls and split collectives take a datatype that spans elements, too.
  call MPI_Type_vector(3, 1, 2, MPI_INTEGER, triple)
  call MPI_Type_commit(triple)
  line = [(i, i = 1, 24)]
  received = 0
  call MPI_Accumulate(line(1::2), 2, triple, 1 - rank, 0_MPI_ADDRESS_KIND, 6, MPI_INTEGER, &
    MPI_SUM, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(received(24:1:-3), 1, triple, 1 - rank, 3_MPI_ADDRESS_KIND, 3, MPI_INTEGER, win)
  call MPI_Win_fence(0, win)
  if (any(received(24:12:-6) /= [4 + 11, 5 + 15, 6 + 19]) .or. sum(received) /= 60) stop 7
  call MPI_Win_free(win)

  received = 0
  call MPI_File_open(MPI_COMM_WORLD, 'sections.tmp', &
    MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
  call MPI_File_write_at_all_begin(file, 12_MPI_OFFSET_KIND * rank, line(2::2), 1, triple)
  call MPI_File_write_at_all_end(file, line(2::2), MPI_STATUS_IGNORE)
  call MPI_File_read_at_all_begin(file, 12_MPI_OFFSET_KIND * rank, received(1::4), 1, triple)
  call MPI_File_read_at_all_end(file, received(1::4), MPI_STATUS_IGNORE)
  if (any(received(1::8) /= [2, 6, 10]) .or. sum(received) /= 18) stop 8
  call MPI_File_close(file)
  call MPI_Type_free(triple)

  ! A partition is read when it is marked ready, and written when it is seen to have arrived.
  if (rank == 0) then
    call MPI_Psend_init(line(1::2), 4, 3_MPI_COUNT_KIND, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, &
      MPI_INFO_NULL, request)
  else
    call MPI_Precv_init(cube(2:4, 1:4, 1), 2, 6_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, &
      MPI_INFO_NULL, request)
  end if
  do round = 1, 2
    call MPI_Start(request)
    line(1::2) = [(100 * round + i, i = 1, 12)]
    if (rank == 0) then
      call MPI_Pready(3, request)
      call MPI_Pready_range(0, 1, request)
      call MPI_Pready_list(1, [2], request)
    else
      done = .false.
      do while (.not. done)
        call MPI_Parrived(request, 1, done)
      end do
      if (any([cube(2:4, 3:4, 1)] /= line(13::2))) stop 9
    end if
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (rank == 1 .and. any([cube(2:4, 1:4, 1)] /= line(1::2))) stop 10
  end do
  call MPI_Request_free(request)

  ! A new request that gets the handle of a completed one keeps its own copy.
  received = 0
  call MPI_Irecv(received(1::2), 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send([1, 2], 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF)
  call call_after_next_wait(c_funloc(start_receive))
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Send([3, 4], 1, MPI_2INTEGER, 0, 1, MPI_COMM_SELF)
  call MPI_Wait(other_request, MPI_STATUS_IGNORE)
  if (any(received(:4) /= [1, 0, 2, 0]) .or. any(other_received /= [3, 0, 4, 0])) stop 11
  call MPI_Finalize
end program
