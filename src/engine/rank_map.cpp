#include "engine/rank_map.hpp"

#include <algorithm>
#include <numeric>

namespace dunlin {

RankMap::RankMap(std::vector<Proc> procs) : size_(static_cast<int>(procs.size())) {
  if (size_ > 0) first_ = static_cast<int>(procs[0]);
  if (size_ > 1) stride_ = static_cast<int>(procs[1]) - first_;
  const auto breaks_stride = [&](Proc a, Proc b) {
    return static_cast<int>(b) - static_cast<int>(a) != stride_;
  };
  if (std::ranges::adjacent_find(procs, breaks_stride) == procs.end()) return;

  std::vector<Rank> ranks(size_);
  std::ranges::iota(ranks, 0);
  std::ranges::sort(ranks, [&](Rank a, Rank b) { return procs[a] < procs[b]; });
  explicit_map_ = std::make_shared<ExplicitMap>(ExplicitMap{std::move(procs), std::move(ranks)});
}

Rank RankMap::find_rank(Proc proc) const {
  if (!explicit_map_) {
    const int distance = static_cast<int>(proc) - first_;
    const Rank rank = distance / stride_;
    return distance % stride_ == 0 && rank >= 0 && rank < size_ ? rank : undefined;
  }
  const auto& ranks = explicit_map_->ranks_by_proc;
  const auto found =
      std::ranges::partition_point(ranks, [&](Rank rank) { return (*this)[rank] < proc; });
  return found != ranks.end() && (*this)[*found] == proc ? *found : undefined;
}

bool RankMap::operator==(const RankMap& other) const {
  if (size_ != other.size_) return false;
  if (explicit_map_ && other.explicit_map_) {
    return explicit_map_ == other.explicit_map_ ||
           explicit_map_->procs == other.explicit_map_->procs;
  }
  return !explicit_map_ && !other.explicit_map_ && (size_ < 1 || first_ == other.first_) &&
         (size_ < 2 || stride_ == other.stride_);
}

}  // namespace dunlin
