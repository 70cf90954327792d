// A spawned job. It adds its ranks to its parents' in a merged communicator, and its last rank
// tells the parents' first how it was started.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared_window.h"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm parent;
  MPI_Comm again;
  MPI_Comm_get_parent(&parent);
  MPI_Comm_get_parent(&again);
  if (parent != again) return 1;

  if (argc > 1 && strcmp(argv[1], "window") == 0 && check_shared_windows(parent, 1) < 0) return 1;

  MPI_Comm merged;
  MPI_Intercomm_merge(parent, 1, &merged);
  int sum = 0;
  MPI_Comm_rank(merged, &sum);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, merged);
  MPI_Comm_free(&merged);

  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    int* appnum = NULL;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
    char directory[4096];
    const char* color = getenv("COLOR");
    static char description[1 << 20];
    snprintf(description, sizeof description, "app %d, argument %s, color %s, in %s",
             found ? *appnum : -1, argc > 1 ? argv[1] : "none", color ? color : "none",
             getcwd(directory, sizeof directory));
    MPI_Send(description, sizeof description, MPI_CHAR, 0, 0, parent);
  }

  MPI_Comm_disconnect(&parent);
  MPI_Comm_get_parent(&again);
  MPI_Finalize();
  return again != MPI_COMM_NULL;
}
