// Times writes and reads of a file whose blocks are distributed round-robin, with any MPI.
//
//   mpiexec -n RANKS strided_file PATH MIB_PER_RANK BLOCK_BYTES...
//
// Prints the best of five runs in MB/s. The data stays in the page cache: nothing is synced.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 5 };
typedef enum {
  CREATE_ALL,
  REWRITE_ALL,
  REWRITE_INDEPENDENT,
  READ_ALL,
  READ_INDEPENDENT,
  METHOD_COUNT
} Method;

static double time_access(Method method, MPI_File file, char* data, int size) {
  if (method == CREATE_ALL) MPI_File_set_size(file, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  if (method == READ_ALL) {
    MPI_File_read_at_all(file, 0, data, size, MPI_BYTE, MPI_STATUS_IGNORE);
  } else if (method == READ_INDEPENDENT) {
    MPI_File_read_at(file, 0, data, size, MPI_BYTE, MPI_STATUS_IGNORE);
  } else if (method == REWRITE_INDEPENDENT) {
    MPI_File_write_at(file, 0, data, size, MPI_BYTE, MPI_STATUS_IGNORE);
  } else {
    MPI_File_write_at_all(file, 0, data, size, MPI_BYTE, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime() - start;
}

static void set_cyclic_view(MPI_File file, int rank, int rank_count, int blocks, int block) {
  MPI_Datatype filetype;
  MPI_Type_vector(blocks, block, block * rank_count, MPI_BYTE, &filetype);
  MPI_Type_commit(&filetype);
  MPI_File_set_view(file, (MPI_Offset)rank * block, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
  MPI_Type_free(&filetype);
}

int main(int argc, char** argv) {
  int rank, rank_count;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  const int capacity = argc > 3 ? atoi(argv[2]) << 20 : 0;
  if (capacity <= 0) {
    fputs("usage: strided_file PATH MIB_PER_RANK BLOCK_BYTES...\n", stderr);
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  char* written = malloc(capacity);
  char* read = malloc(capacity);
  for (int i = 0; i < capacity; i++) written[i] = (char)(i % 251 + rank);

  MPI_File file;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(MPI_COMM_WORLD, argv[1],
                MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &file);
  if (rank == 0)
    puts(
        "   block   write_all new   write_all old       write old        read_all            read");
  for (int a = 3; a < argc; a++) {
    const int block = atoi(argv[a]);
    const int size = capacity / block * block;
    set_cyclic_view(file, rank, rank_count, size / block, block);
    if (rank == 0) printf("%8d", block);
    for (Method method = 0; method < METHOD_COUNT; method++) {
      double best = 1e9;
      memset(read, 0, size);
      for (int run = 0; run < RUNS; run++) {
        const double seconds = time_access(method, file, method < READ_ALL ? written : read, size);
        if (seconds < best) best = seconds;
      }
      if (method >= READ_ALL && memcmp(read, written, size) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
      if (rank == 0) printf("%16.0f", 1e-6 * size * rank_count / best);
    }
    if (rank == 0) puts("");
  }
  MPI_File_close(&file);
  free(written);
  free(read);
  return MPI_Finalize();
}
