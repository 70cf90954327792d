// Each rank passes its own rank as the root of a broadcast, and then frees the communicator. No
// rank waits or receives, so only MPI_Finalize can detect the mismatch. argv[1] is the number of
// preceding barriers.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  for (long i = strtol(argv[1], NULL, 10); i > 0; --i) MPI_Barrier(comm);
  MPI_Bcast(&rank, 1, MPI_INT, rank, comm);
  MPI_Comm_free(&comm);
  return MPI_Finalize();
}
