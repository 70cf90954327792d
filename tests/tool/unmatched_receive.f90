! Waits for a message that no rank sends.
program unmatched_receive
  use mpi_f08
  implicit none
  integer :: buffer
  call MPI_Init()
  call MPI_Recv(buffer, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program
