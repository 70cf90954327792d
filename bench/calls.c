// Times the benchmark families of families.c.
//
//   mpiexec -n RANKS calls FAMILY:BYTES...
//
// For each trial of a point it prints the point, the microseconds that one operation takes on the
// slowest rank, and the nanoseconds that a cache line takes between ranks 0 and 1 (0 if unknown).

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "families.h"

static int rank, rank_count;

static double time_operations(const struct Family* family, long iteration_count) {
  MPI_Barrier(WORLD);
  const double start_time = MPI_Wtime();
  run_operations(family, iteration_count);
  double seconds = MPI_Wtime() - start_time;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
  return seconds;
}

// A virtual machine's host may migrate its vCPUs, and so change this latency, at any time.
static double measure_cache_line_latency(atomic_long* line) {
  enum { transfer_count = 2000 };
  static long count;
  if (!line) return 0;
  MPI_Barrier(WORLD);
  const double start_time = MPI_Wtime();
  for (const long end = count + transfer_count; count < end; ++count) {
    if (count % 2 == rank) {
      atomic_store_explicit(line, count + 1, memory_order_release);
    } else {
      while (atomic_load_explicit(line, memory_order_acquire) <= count) continue;
    }
  }
  return (MPI_Wtime() - start_time) * 1e9 / transfer_count;
}

// Null unless the job is two ranks on one host that have a core each. It is a file, since MPI
// shares no memory between ranks that it has been told to connect by TCP.
static atomic_long* map_shared_cache_line(void) {
  if (rank_count != 2 || sysconf(_SC_NPROCESSORS_ONLN) < 2) return NULL;
  char path[] = "/dev/shm/calls-XXXXXX";
  int file = rank == 0 ? mkstemp(path) : -1;
  if (rank == 0 && (file < 0 || ftruncate(file, sizeof(atomic_long)) != 0)) MPI_Abort(WORLD, 1);
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
  if (rank == 1) file = open(path, O_RDWR);
  void* line = mmap(NULL, sizeof(atomic_long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  int is_shared = line != MAP_FAILED;
  MPI_Allreduce(MPI_IN_PLACE, &is_shared, 1, MPI_INT, MPI_LAND, WORLD);
  if (rank == 0) unlink(path);
  return is_shared ? line : NULL;
}

static void measure_point(const struct Family* family, const char* point, atomic_long* line) {
  // Ranks that share cores need longer trials for a stable time.
  const double min_seconds = rank_count > sysconf(_SC_NPROCESSORS_ONLN) ? 0.03 : 0.004;
  long iteration_count = 2;
  for (int long_pass_count = 0;
       long_pass_count < 2;) {  // twice, since one pass may have been interrupted
    const double seconds = time_operations(family, iteration_count);
    long_pass_count = seconds < min_seconds ? 0 : long_pass_count + 1;
    if (long_pass_count == 0) iteration_count *= 2;
  }
  double previous_latency = measure_cache_line_latency(line);
  for (int trial = 0; trial < 3; ++trial) {
    const double seconds = time_operations(family, iteration_count);
    const double latency = measure_cache_line_latency(line);
    const int has_latency_changed =
        latency > 2 * previous_latency || previous_latency > 2 * latency;
    if (rank == 0 && !has_latency_changed)
      printf("%s %.4f %.0f\n", point, seconds * 1e6 / (double)iteration_count, latency);
    previous_latency = latency;
  }
  fflush(stdout);
}

// Libraries connect on first use, which takes far longer than a trial's operations.
static void connect_all_ranks(void) {
  for (int distance = 1; distance < rank_count; ++distance) {
    MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + distance) % rank_count, 0, NULL, 0, MPI_BYTE,
                 (rank + rank_count - distance) % rank_count, 0, WORLD, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &rank_count);
  atomic_long* line = map_shared_cache_line();
  if (rank_count > 2) connect_all_ranks();
  for (int i = 1; i < argc; ++i) {
    const struct Family* family = rank_count < 2 ? NULL : begin_point(argv[i]);
    if (!family) {
      if (rank == 0) fprintf(stderr, "cannot time %s on %d ranks\n", argv[i], rank_count);
      MPI_Abort(WORLD, 2);
    }
    measure_point(family, argv[i], line);
    end_point(family);
  }
  return MPI_Finalize();
}
