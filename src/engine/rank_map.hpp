#pragma once

#include <memory>
#include <vector>

#include "base/types.hpp"

namespace dunlin {

// Maps ranks to processes; cheap to copy. Strided sets, such as MPI_COMM_WORLD and most of its
// splits, allocate no memory.
class RankMap {
 public:
  RankMap() = default;
  RankMap(Proc first, int size, int stride = 1)
      : first_(static_cast<int>(first)), size_(size), stride_(stride) {}
  explicit RankMap(std::vector<Proc> procs);

  int size() const { return size_; }
  Proc operator[](Rank rank) const {
    return explicit_map_ ? explicit_map_->procs[rank] : static_cast<Proc>(first_ + rank * stride_);
  }
  // `undefined` if `proc` is not in the map. Logarithmic at worst.
  Rank find_rank(Proc proc) const;

  bool operator==(const RankMap& other) const;

 private:
  struct ExplicitMap {
    std::vector<Proc> procs;
    std::vector<Rank> ranks_by_proc;
  };

  int first_ = 0;
  int size_ = 0;
  int stride_ = 1;
  std::shared_ptr<const ExplicitMap> explicit_map_;
};

}  // namespace dunlin
