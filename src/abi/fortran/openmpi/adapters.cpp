#include "abi/fortran/openmpi/adapters.hpp"

namespace dunlin::fortran {

// An invalid `comm` gives 0 here, and its error in the call that follows.
int count_blocks(void* buffer, int comm) {
  const auto handle = convert_handle<MPI_Comm>(comm);
  int is_inter = 0;
  int size = 0;
  if (handle != MPI_COMM_NULL && convert_buffer_address(buffer) != MPI_IN_PLACE &&
      PMPI_Comm_test_inter(handle, &is_inter) == MPI_SUCCESS) {
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(handle, &size);
  }
  return size;
}

NeighborCounts count_neighbors(int comm) {
  const auto handle = convert_handle<MPI_Comm>(comm);
  int topology = MPI_UNDEFINED;
  if (handle != MPI_COMM_NULL) PMPI_Topo_test(handle, &topology);
  NeighborCounts counts;
  if (int dimension_count = 0; topology == MPI_CART) {
    PMPI_Cartdim_get(handle, &dimension_count);
    counts = {2 * dimension_count, 2 * dimension_count};
  } else if (int rank = 0; topology == MPI_GRAPH) {
    PMPI_Comm_rank(handle, &rank);
    PMPI_Graph_neighbors_count(handle, rank, &counts.source_count);
    counts.destination_count = counts.source_count;
  } else if (int is_weighted = 0; topology == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(handle, &counts.source_count, &counts.destination_count,
                                    &is_weighted);
  }
  return counts;
}

}  // namespace dunlin::fortran
