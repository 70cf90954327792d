// Prints the microseconds from the death of a rank until every survivor has its shrunken
// communicator. All ranks must be on one host, whose clock they share.
//
//   mpiexec --with-ft ulfm -n 4 recovery

#include <mpi.h>
// Open MPI's header needs mpi.h first.
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static double get_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Comm comm, survivors;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);

  // The victim spins until that time, while the others wait for it in the barrier.
  double death_time = get_microseconds() + 200e3;
  MPI_Allreduce(MPI_IN_PLACE, &death_time, 1, MPI_DOUBLE, MPI_MAX, comm);
  while (rank == size - 1) {
    if (get_microseconds() >= death_time) raise(SIGKILL);
  }
  if (MPI_Barrier(comm) == MPI_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 1);
  MPIX_Comm_revoke(comm);
  MPIX_Comm_shrink(comm, &survivors);
  double elapsed = get_microseconds() - death_time;
  MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, survivors);
  if (rank == 0) printf("%.0f\n", elapsed);
  MPI_Finalize();
  return 0;
}
