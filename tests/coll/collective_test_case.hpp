// One collective on 64-bit words, with a sequential reference implementation.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "coll/collectives.hpp"
#include "coll/mismatch/signature.hpp"
#include "coll/simulation.hpp"

namespace dunlin::test {

using Words = std::vector<std::uint64_t>;

constexpr bool has_block_per_rank(coll::Kind kind) {
  using coll::Kind;
  return kind == Kind::reduce_scatter || (kind > Kind::bcast && kind < Kind::reduce);
}

class CollectiveTestCase {
 public:
  // The seed decides the data, the counts of a v form (up to `count`), the operation, whether it
  // works in place, and each rank's datatype and kind of memory.
  CollectiveTestCase(Simulation& simulation, coll::Kind kind, int ranks, Count count, Rank root,
                     std::uint64_t seed);

  Task begin(coll::Team& team);
  // Returns an error message if the rank's buffers differ from the reference, and otherwise "".
  std::string check_result(Rank rank) const;

 private:
  // Strided words, with a guard word between them and after the last.
  struct Array {
    Words private_storage;
    std::uint64_t* first = nullptr;
    Count count = 0;
    int stride = 1;

    Buffer get_buffer(Count from, Count n) const;
    bool contains(const Words& words) const;
  };
  struct RankBuffers {
    Words input;
    Words expected;
    Array input_array;
    Array output_array;
  };

  Count get_pair_count(Rank from, Rank to) const;
  // The offset and count of each block that `rank` sends or receives.
  std::vector<std::pair<Count, Count>> get_block_ranges(Rank rank, bool is_outgoing) const;
  coll::Blocks make_blocks(const Array& array, Rank rank, bool is_outgoing) const;
  void compute_expected();
  bool is_in_place(Rank rank) const;
  void allocate_buffers(Simulation& simulation, Rank rank, std::mt19937_64& random);

  coll::Kind kind_;
  int ranks_;
  Count count_;
  Rank root_;
  std::uint64_t seed_;
  bool is_in_place_;
  bool is_noncommutative_;  // selects the user-defined operation
  bool has_varying_counts_;
  std::vector<RankBuffers> rank_buffers_;
};

}  // namespace dunlin::test
