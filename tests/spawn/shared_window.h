// Shared windows of parents and children. Both run this code, as C++ and as C.
#pragma once

#include <mpi.h>

// Each rank stores into the next one's memory, and all accumulate into rank 0's. Returns the number
// of wrong values.
static int count_window_errors(MPI_Comm comm, const char* is_noncontiguous) {
  enum { element_count = 4096 };  // too many for CPU atomics
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "alloc_shared_noncontig", is_noncontiguous);
  int* own_base;
  int* next_base;
  MPI_Win window;
  MPI_Win_allocate_shared(element_count * sizeof(int), sizeof(int), info, comm, &own_base, &window);
  MPI_Info_free(&info);
  MPI_Aint byte_count = 0;
  int unit = 0;
  MPI_Win_shared_query(window, (rank + 1) % size, &byte_count, &unit, &next_base);

  int ones[element_count];
  MPI_Win_fence(0, window);
  for (int i = 0; i < element_count; ++i) {
    next_base[i] = 100 * rank;
    ones[i] = 1;
  }
  MPI_Win_fence(0, window);
  MPI_Accumulate(ones, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  MPI_Accumulate(ones, element_count - 1, MPI_INT, 0, 1, element_count - 1, MPI_INT, MPI_SUM,
                 window);
  MPI_Win_fence(0, window);
  const int expected = 100 * ((rank + size - 1) % size) + (rank == 0 ? size : 0);
  int error_count = 0;
  for (int i = 0; i < element_count; ++i) error_count += own_base[i] != expected;
  MPI_Win_free(&window);
  return error_count;
}

// Returns the size of this process's MPI_COMM_TYPE_SHARED group, or -1 after a wrong value.
static inline int check_shared_windows(MPI_Comm intercomm, int is_child) {
  int size = 0;
  int error_count = 0;
  for (int is_child_last = 0; is_child_last < 2; ++is_child_last) {
    MPI_Comm merged;
    MPI_Comm shared;
    MPI_Intercomm_merge(intercomm, is_child == is_child_last, &merged);
    MPI_Comm_split_type(merged, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &size);
    error_count += count_window_errors(shared, "false");
    error_count += count_window_errors(shared, "true");
    MPI_Comm_free(&shared);
    MPI_Comm_free(&merged);
  }
  return error_count == 0 ? size : -1;
}
