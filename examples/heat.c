// Heat diffusion on a square plate whose edges are held at zero, by explicit time steps.
//
//   mpiexec -n 4 heat [POINTS [STEPS]]
//
// Each rank owns a strip of rows. In every step it exchanges its outer rows with its neighbors
// while it updates the inner ones. The plate starts as one sine wave, which the scheme damps by a
// known factor in each step, so the program can check its answer.

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double pi = 3.14159265358979323846;
static const double diffusion = 0.2;  // stable below 0.25

// `rows` rows of `width` values, with a halo row above and below and a zero at each end.
typedef struct {
  int first_row;
  int rows;
  int width;
  double* values;
} Strip;

static double* get_row(const Strip* strip, int i) {
  return strip->values + (size_t)i * strip->width;
}

static Strip make_strip(int points, int rank, int rank_count) {
  const int first = (int)((long)points * rank / rank_count);
  Strip strip = {first, (int)((long)points * (rank + 1) / rank_count) - first, points + 2, NULL};
  strip.values = calloc((size_t)(strip.rows + 2) * strip.width, sizeof(double));
  if (!strip.values) MPI_Abort(MPI_COMM_WORLD, 1);
  return strip;
}

static double get_initial_value(const Strip* strip, int i, int j) {
  const double step = pi / (strip->width - 1);
  return sin(step * (strip->first_row + i)) * sin(step * j);
}

static void update_row(const Strip* current, Strip* next, int i) {
  const double* above = get_row(current, i - 1);
  const double* center = get_row(current, i);
  const double* below = get_row(current, i + 1);
  double* out = get_row(next, i);
  for (int j = 1; j < current->width - 1; ++j) {
    out[j] = center[j] +
             diffusion * (above[j] + below[j] + center[j - 1] + center[j + 1] - 4 * center[j]);
  }
}

static void advance_step(Strip* current, Strip* next, int up, int down) {
  MPI_Request requests[4];
  MPI_Status statuses[4];
  MPI_Irecv(get_row(current, 0), current->width, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(get_row(current, current->rows + 1), current->width, MPI_DOUBLE, down, 0,
            MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(get_row(current, 1), current->width, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(get_row(current, current->rows), current->width, MPI_DOUBLE, down, 0, MPI_COMM_WORLD,
            &requests[3]);
  for (int i = 2; i < current->rows; ++i) update_row(current, next, i);
  MPI_Waitall(4, requests, statuses);
  update_row(current, next, 1);
  update_row(current, next, current->rows);
}

static double compute_max_error(const Strip* strip, int steps) {
  const double damping = pow(1 - 4 * diffusion * (1 - cos(pi / (strip->width - 1))), steps);
  double error = 0;
  for (int i = 1; i <= strip->rows; ++i) {
    for (int j = 1; j < strip->width - 1; ++j) {
      error = fmax(error, fabs(get_row(strip, i)[j] - damping * get_initial_value(strip, i, j)));
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return error;
}

int main(int argc, char** argv) {
  int rank = 0;
  int rank_count = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  const int points = argc > 1 ? atoi(argv[1]) : 256;
  const int steps = argc > 2 ? atoi(argv[2]) : 10000;
  if (points < rank_count || steps < 0) {
    if (rank == 0) fprintf(stderr, "usage: heat [POINTS [STEPS]], with a row for each rank\n");
    MPI_Finalize();
    return 2;
  }

  Strip strips[2] = {make_strip(points, rank, rank_count), make_strip(points, rank, rank_count)};
  for (int i = 1; i <= strips[0].rows; ++i) {
    for (int j = 1; j <= points; ++j)
      get_row(&strips[0], i)[j] = get_initial_value(&strips[0], i, j);
  }

  const int up = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int down = rank + 1 < rank_count ? rank + 1 : MPI_PROC_NULL;
  const double start_time = MPI_Wtime();
  for (int step = 0; step < steps; ++step) {
    advance_step(&strips[step % 2], &strips[(step + 1) % 2], up, down);
  }
  const double seconds = MPI_Wtime() - start_time;

  const double error = compute_max_error(&strips[steps % 2], steps);
  const int is_correct = error < 1e-9;
  if (rank == 0) {
    printf("heat: %d x %d points, %d steps on %d ranks in %.3f s; largest error %.1e: %s\n", points,
           points, steps, rank_count, seconds, error, is_correct ? "correct" : "WRONG");
  }
  free(strips[0].values);
  free(strips[1].values);
  MPI_Finalize();
  return is_correct ? 0 : 1;
}
