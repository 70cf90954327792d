! Built with -fno-underscoring, which renames the common blocks that hold the sentinels.
program renamed
  use mpi
  implicit none
  integer :: total, request, ierror

  call MPI_Init(ierror)
  total = 21
  call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, ierror)
  MPI_STATUS_IGNORE = 7
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  if (total /= 42) stop 1
  if (any(MPI_STATUS_IGNORE /= 7)) stop 2
  call MPI_Finalize(ierror)
end program
