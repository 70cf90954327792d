// Two solvers that overlap communication with real computation: a Jacobi iteration with a halo
// exchange, and the pipelined conjugate-gradient method of Ghysels and Vanroose. Both solve a
// shifted Poisson equation on a periodic stack of square planes, which the ranks divide.
//
// Usage: solvers jacobi|cg WIDTH PLANES_PER_RANK ITERATIONS
// Compare DUNLIN_PROGRESS=auto with off. The residual must be the same.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static constexpr double diagonal = 6.01;

static int rank, rank_count;
static long width, plane_count, plane_size, local_size;

// Has a halo plane at each end, outside of the `local_size` elements that the result points to.
static double* allocate_vector() {
  double* memory = calloc(local_size + 2 * plane_size, sizeof(double));
  if (!memory) MPI_Abort(MPI_COMM_WORLD, 1);
  return memory + plane_size;
}

static void multiply_planes(const double* restrict in, double* restrict out, long first, long end) {
  for (long i = first * plane_size; i < end * plane_size; i += width) {
    const long row = i / width % width;
    const double* above = in + i + (row > 0 ? -width : plane_size - width);
    const double* below = in + i + (row < width - 1 ? width : width - plane_size);
    for (long column = 0; column < width; ++column) {
      const long at = i + column;
      const double sides = (column > 0 ? in[at - 1] : 0) + (column < width - 1 ? in[at + 1] : 0);
      out[at] = diagonal * in[at] - sides - above[column] - below[column] - in[at - plane_size] -
                in[at + plane_size];
    }
  }
}

// out = A in. The halos travel while the inner planes are computed.
static void multiply_matrix(double* in, double* out) {
  const int lower = (rank + rank_count - 1) % rank_count;
  const int upper = (rank + 1) % rank_count;
  const int count = (int)plane_size;
  MPI_Request requests[4];
  MPI_Status statuses[4];
  MPI_Irecv(in - plane_size, count, MPI_DOUBLE, lower, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(in + local_size, count, MPI_DOUBLE, upper, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(in + local_size - plane_size, count, MPI_DOUBLE, upper, 0, MPI_COMM_WORLD,
            &requests[2]);
  MPI_Isend(in, count, MPI_DOUBLE, lower, 1, MPI_COMM_WORLD, &requests[3]);
  multiply_planes(in, out, 1, plane_count - 1);
  MPI_Waitall(4, requests, statuses);
  multiply_planes(in, out, 0, 1);
  multiply_planes(in, out, plane_count - 1, plane_count);
}

static void solve_by_jacobi(const double* rhs, double* x, int iteration_count) {
  double* product = allocate_vector();
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    multiply_matrix(x, product);
    for (long i = 0; i < local_size; ++i) x[i] += (rhs[i] - product[i]) / diagonal;
  }
}

// Each iteration has one reduction, which overlaps its matrix product.
static void solve_by_pipelined_cg(const double* rhs, double* x, int iteration_count) {
  double *r = allocate_vector(), *w = allocate_vector(), *q = allocate_vector();
  double *z = allocate_vector(), *s = allocate_vector(), *p = allocate_vector();
  memcpy(r, rhs, local_size * sizeof(double));
  multiply_matrix(r, w);
  double alpha = 1;
  double last_gamma = 1;
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    double dots[2] = {};
    for (long i = 0; i < local_size; ++i) {
      dots[0] += r[i] * r[i];
      dots[1] += w[i] * r[i];
    }
    MPI_Request reduction;
    MPI_Iallreduce(MPI_IN_PLACE, dots, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &reduction);
    multiply_matrix(w, q);
    MPI_Wait(&reduction, MPI_STATUS_IGNORE);
    const double gamma = dots[0];
    const double beta = iteration > 0 ? gamma / last_gamma : 0;
    alpha = gamma / (dots[1] - beta * gamma / alpha);
    last_gamma = gamma;
    for (long i = 0; i < local_size; ++i) {
      z[i] = q[i] + beta * z[i];
      s[i] = w[i] + beta * s[i];
      p[i] = r[i] + beta * p[i];
      x[i] += alpha * p[i];
      r[i] -= alpha * s[i];
      w[i] -= alpha * z[i];
    }
  }
}

static double compute_residual(const double* rhs, double* x) {
  double* product = allocate_vector();
  multiply_matrix(x, product);
  double sum = 0;
  for (long i = 0; i < local_size; ++i) sum += (rhs[i] - product[i]) * (rhs[i] - product[i]);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sqrt(sum);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  const bool is_cg = argc == 5 && strcmp(argv[1], "cg") == 0;
  const bool is_known = is_cg || (argc == 5 && strcmp(argv[1], "jacobi") == 0);
  const int iteration_count = is_known ? atoi(argv[4]) : 0;
  width = is_known ? atoi(argv[2]) : 0;
  plane_count = is_known ? atoi(argv[3]) : 0;
  if (width < 2 || width > 10000 || plane_count < 2 || iteration_count < 1) {
    fprintf(stderr, "usage: solvers jacobi|cg WIDTH PLANES_PER_RANK ITERATIONS\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  plane_size = width * width;
  local_size = plane_count * plane_size;
  double* rhs = allocate_vector();
  double* x = allocate_vector();
  for (long i = 0; i < local_size; ++i) rhs[i] = (double)((rank * local_size + i) % 1013) / 1013;

  MPI_Barrier(MPI_COMM_WORLD);
  const double start_time = MPI_Wtime();
  (is_cg ? solve_by_pipelined_cg : solve_by_jacobi)(rhs, x, iteration_count);
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = MPI_Wtime() - start_time;
  const double residual = compute_residual(rhs, x);
  if (rank == 0) {
    printf("%.1f us per iteration, residual %.10e\n", 1e6 * seconds / iteration_count, residual);
  }
  MPI_Finalize();
  return 0;
}
