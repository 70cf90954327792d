// Jacobi iterations on a periodic grid in device memory, divided by columns. A halo column is a
// vector datatype, which MPI copies between the GPUs. The sum of the grid must stay constant.
//
//   nvcc cuda_halo.cu -o cuda_halo -I$PREFIX/include -L$PREFIX/lib -lmpi
//   mpiexec -n 4 --gpus-per-proc 1 ./cuda_halo
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <utility>
#include <vector>

namespace {

constexpr int row_count = 4096;
constexpr int column_count = 254;  // of one rank
constexpr int pitch = column_count + 2;
constexpr int iteration_count = 100;
constexpr std::size_t grid_bytes = sizeof(double) * row_count * pitch;

void check_cuda(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "cuda_halo: %s\n", cudaGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

__global__ void relax_grid(const double* grid, double* next) {
  const int row = blockIdx.x;
  const int column = threadIdx.x + 1;
  next[row * pitch + column] = (grid[row * pitch + column - 1] + grid[row * pitch + column + 1] +
                                grid[(row + 1) % row_count * pitch + column] +
                                grid[(row + row_count - 1) % row_count * pitch + column]) /
                               4;
}

void exchange_halos(double* grid, MPI_Datatype column, int left, int right) {
  MPI_Request requests[4];
  MPI_Irecv(grid, 1, column, left, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(grid + column_count + 1, 1, column, right, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(grid + column_count, 1, column, right, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(grid + 1, 1, column, left, 1, MPI_COMM_WORLD, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

double sum_grid(const double* grid) {
  std::vector<double> values(row_count * pitch);
  check_cuda(cudaMemcpy(values.data(), grid, grid_bytes, cudaMemcpyDeviceToHost));
  double sum = 0;
  for (auto row = values.begin(); row != values.end(); row += pitch) {
    sum = std::accumulate(row + 1, row + 1 + column_count, sum);
  }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(row_count, 1, pitch, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);

  const std::vector<double> initial_values(row_count * pitch, rank * rank + 1);
  double* grid = nullptr;
  double* next = nullptr;
  check_cuda(cudaMalloc(&grid, grid_bytes));
  check_cuda(cudaMalloc(&next, grid_bytes));
  check_cuda(cudaMemcpy(grid, initial_values.data(), grid_bytes, cudaMemcpyHostToDevice));
  const double initial_sum = sum_grid(grid);

  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    check_cuda(cudaDeviceSynchronize());  // MPI does not wait for the program's streams
    exchange_halos(grid, column, (rank + size - 1) % size, (rank + 1) % size);
    relax_grid<<<row_count, column_count>>>(grid, next);
    std::swap(grid, next);
  }

  const double final_sum = sum_grid(grid);
  if (rank == 0) std::printf("sum before: %.9g, after: %.9g\n", initial_sum, final_sum);
  check_cuda(cudaFree(grid));
  check_cuda(cudaFree(next));
  MPI_Type_free(&column);
  MPI_Finalize();
  return std::abs(final_sum / initial_sum - 1) < 1e-9 ? 0 : 1;
}
