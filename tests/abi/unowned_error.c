// Only MPI_COMM_WORLD returns its errors, and this one belongs to no object.
#include <mpi.h>
#include <stdio.h>

int main(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (MPI_Type_commit(NULL) != MPI_SUCCESS) puts("the error returned");
  return MPI_Finalize();
}
