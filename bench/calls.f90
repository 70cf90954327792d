! The ping-pong and allreduce of calls.c, through mpi_f08. Same arguments and output.
program calls
  use, intrinsic :: iso_fortran_env, only: int8, real64
  use mpi_f08
  implicit none
  character(64) :: point
  integer(int8), allocatable :: message(:), received(:)
  real(real64), allocatable :: terms(:), sums(:)
  integer :: rank, rank_count, argument, colon, bytes, iteration_count, trial
  real(real64) :: elapsed

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, rank_count)
  do argument = 1, command_argument_count()
    call get_command_argument(argument, point)
    colon = index(point, ':')
    read (point(colon + 1:), *) bytes
    allocate (message(bytes), received(bytes), terms((bytes + 7)/8), sums((bytes + 7)/8))
    iteration_count = 2
    elapsed = time_operations(iteration_count)
    do while (time_operations(iteration_count) < 0.004)
      iteration_count = 2*iteration_count
    end do
    do trial = 1, 3
      elapsed = time_operations(iteration_count)
      if (rank == 0) print '(a, 1x, f0.4, a)', trim(point), elapsed*1e6/iteration_count, ' 0'
    end do
    deallocate (message, received, terms, sums)
  end do
  call MPI_Finalize()

contains

  real(real64) function time_operations(count) result(seconds)
    integer, intent(in) :: count
    integer :: iteration
    logical :: is_allreduce

    is_allreduce = point(:colon) == 'allreduce:'
    call MPI_Barrier(MPI_COMM_WORLD)
    seconds = MPI_Wtime()
    do iteration = 1, count
      if (is_allreduce) then
        terms = iteration
        call MPI_Allreduce(terms, sums, size(terms), MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
        if (any(nint(sums(::8)) /= rank_count*iteration)) error stop 'wrong sum'
      else if (rank == mod(iteration, 2)) then
        message = int(mod(iteration, 100), int8)
        call MPI_Send(message, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD)
      else if (rank < 2) then
        call MPI_Recv(received, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        if (any(received(::64) /= mod(iteration, 100))) error stop 'wrong data'
      end if
    end do
    seconds = MPI_Wtime() - seconds
    call MPI_Allreduce(MPI_IN_PLACE, seconds, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  end function time_operations

end program calls
