// Heat spreads on a torus of rows, of which each rank owns a band and each thread a strip of
// columns. A thread computes its part of the band's two edge rows first and marks them ready, so
// they travel while it computes the inner rows. It then waits only for its own part of the halos.
//
//   mpicc -O2 -pthread partitioned_halo.c -o partitioned_halo && mpiexec -n 4 ./partitioned_halo
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, STRIP = 256, COLUMNS = THREADS * STRIP, ROWS = 32, STEPS = 50 };
enum { SEND_UP, SEND_DOWN, FROM_ABOVE, FROM_BELOW, REQUESTS };

// Steps alternate between two grids, each with its own requests. Rows 0 and ROWS + 1 are halos.
static double grids[2][ROWS + 2][COLUMNS];
static MPI_Request requests[2][REQUESTS];
static pthread_barrier_t barrier;

static void relax_row(int step, int row, int strip) {
  double (*old)[COLUMNS] = grids[step % 2];
  for (int x = strip * STRIP; x < (strip + 1) * STRIP; x++) {
    const double sides = old[row][(x + COLUMNS - 1) % COLUMNS] + old[row][(x + 1) % COLUMNS];
    grids[(step + 1) % 2][row][x] = (old[row][x] + old[row - 1][x] + old[row + 1][x] + sides) / 5;
  }
}

static void wait_for_partition(MPI_Request request, int partition) {
  for (int arrived = 0; !arrived;) MPI_Parrived(request, partition, &arrived);
}

static void* run_thread(void* argument) {
  const int strip = *(const int*)argument;
  for (int step = 0; step < STEPS; step++) {
    MPI_Request* last = requests[step % 2];
    MPI_Request* next = requests[(step + 1) % 2];
    if (strip == 0) {
      MPI_Waitall(REQUESTS, next, MPI_STATUSES_IGNORE);  // from two steps ago
      MPI_Startall(REQUESTS, next);
    }
    pthread_barrier_wait(&barrier);

    wait_for_partition(last[FROM_ABOVE], strip);
    relax_row(step, 1, strip);
    MPI_Pready(strip, next[SEND_UP]);
    wait_for_partition(last[FROM_BELOW], strip);
    relax_row(step, ROWS, strip);
    MPI_Pready(strip, next[SEND_DOWN]);

    for (int row = 2; row < ROWS; row++) relax_row(step, row, strip);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  const int above = (rank + size - 1) % size;
  const int below = (rank + 1) % size;

  for (int g = 0; g < 2; g++) {
    MPI_Request* r = requests[g];
    MPI_Info none = MPI_INFO_NULL;
    MPI_Psend_init(grids[g][1], THREADS, STRIP, MPI_DOUBLE, above, 0, world, none, &r[SEND_UP]);
    MPI_Psend_init(grids[g][ROWS], THREADS, STRIP, MPI_DOUBLE, below, 1, world, none,
                   &r[SEND_DOWN]);
    MPI_Precv_init(grids[g][0], THREADS, STRIP, MPI_DOUBLE, above, 1, world, none, &r[FROM_ABOVE]);
    MPI_Precv_init(grids[g][ROWS + 1], THREADS, STRIP, MPI_DOUBLE, below, 0, world, none,
                   &r[FROM_BELOW]);
  }
  grids[0][2][0] = 1000;  // a hot spot near the edge of each band; the first halos are all zero

  pthread_t threads[THREADS];
  int strips[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int t = 0; t < THREADS; t++) {
    strips[t] = t;
    pthread_create(&threads[t], NULL, run_thread, &strips[t]);
  }
  for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
  for (int g = 0; g < 2; g++) {
    MPI_Waitall(REQUESTS, requests[g], MPI_STATUSES_IGNORE);
    for (int i = 0; i < REQUESTS; i++) MPI_Request_free(&requests[g][i]);
  }

  // No heat is lost, unless a halo is.
  double heat = 0;
  for (int row = 1; row <= ROWS; row++) {
    for (int x = 0; x < COLUMNS; x++) heat += grids[STEPS % 2][row][x];
  }
  MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, world);
  if (rank == 0) printf("heat after %d steps: %.6f of %d\n", STEPS, heat, 1000 * size);
  MPI_Finalize();
  const double error = heat - 1000.0 * size;
  return error * error > 1e-12;
}
