// Each rank sends to the next and receives from the previous one; a single rank is both.
#pragma once

#include <cstdint>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {

inline int get_next_rank() { return (get_world_rank() + 1) % get_world_size(); }
inline int get_previous_rank() {
  return (get_world_rank() + get_world_size() - 1) % get_world_size();
}

// Bytes that depend on their offset and on `seed`.
inline std::vector<std::uint8_t> make_test_data(std::size_t size, int seed) {
  std::vector<std::uint8_t> bytes(size);
  std::uint8_t* cursor = bytes.data();
  for (std::size_t i = 0; i < size; ++i) cursor[i] = i * 7 + (i >> 8) + (i >> 16) + seed;
  return bytes;
}

inline int get_count(const MPI_Status& status, MPI_Datatype type = MPI_BYTE) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

// Message sizes on both sides of each protocol threshold.
constexpr int boundary_sizes[] = {0,     1,     40,    41,    1023,   1024,   8192,   8193,
                                  16384, 16385, 24577, 65537, 393216, 393217, 3000017};

}  // namespace dunlin::test
