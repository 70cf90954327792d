/* Passes a counter back and forth, and prints which library did it. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int counter = 0;
  for (int iteration = 0; iteration < 100; ++iteration) {
    if (iteration % 2 == rank) {
      ++counter;
      MPI_Send(&counter, 1, MPI_INT, 1 - rank, iteration, MPI_COMM_WORLD);
      continue;
    }
    MPI_Status status;
    int count = 0;
    MPI_Recv(&counter, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    if (status.MPI_SOURCE != 1 - rank || status.MPI_TAG != iteration || count != 1) return 1;
  }
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(version, &length);
  if (rank == 0) printf("%d messages on %.6s\n", counter, version);
  return MPI_Finalize();
}
