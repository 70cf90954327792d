! Sections of derived-type components, in calls whose buffers outlive them.

! A profiling tool in Fortran, which must see the calls that take C descriptors too.
module receive_counter
  integer :: receive_count = 0
end module

subroutine MPI_Irecv_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Irecv
  use receive_counter
  implicit none
  type(*), asynchronous :: buf(..)
  integer, intent(in) :: count, source, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request) :: request
  integer, optional, intent(out) :: ierror
  receive_count = receive_count + 1
  call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine

program components
  use mpi_f08, only: MPI_Comm, MPI_Request, MPI_Win, MPI_Init, MPI_Finalize, MPI_Comm_rank, &
    MPI_Irecv, MPI_Isend, MPI_Wait, MPI_Waitall, MPI_Iallreduce, MPI_Allreduce_init, MPI_Start, &
    MPI_Request_free, MPI_Barrier, MPI_COMM_WORLD, MPI_INTEGER, MPI_2INTEGER, MPI_SUM, &
    MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE, MPI_INFO_NULL
  use receive_counter
  implicit none
  interface
    subroutine wait_in_c(request) bind(c)
      integer :: request
    end subroutine
  end interface
  type :: particle
    real(8) :: mass
    integer :: id
  end type
  type(particle), asynchronous :: sent(6), received(6)
  type(MPI_Request) :: requests(2)
  integer :: rank, round, i

  call MPI_Init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  sent = [(particle(0.5d0, i), i = 1, 6)]

  received = particle(2d0, 0)
  call MPI_Irecv(received%id, 6, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Isend(sent(6:1:-1)%id, 3, MPI_2INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  if (any(received%id /= [6, 5, 4, 3, 2, 1]) .or. any(received%mass /= 2d0)) stop 1
  if (receive_count /= 1) stop 2

  ! Collectives work on copies, which a wait in C must write back as well.
  call MPI_Iallreduce(sent%id, received%id, 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
  call wait_in_c(requests(1)%MPI_VAL)
  if (any(received%id /= 2 * sent%id)) stop 3

  call MPI_Allreduce_init(sent%id, received%id, 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
    MPI_INFO_NULL, requests(1))
  do round = 1, 2
    sent%id = sent%id + round
    call MPI_Start(requests(1))
    call wait_in_c(requests(1)%MPI_VAL)
    if (any(received%id /= 2 * sent%id) .or. any(received%mass /= 2d0)) stop 4
  end do
  call MPI_Request_free(requests(1))
  call MPI_Finalize
end program
