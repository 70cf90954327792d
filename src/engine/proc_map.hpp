#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/types.hpp"
#include "engine/tuning.hpp"

namespace dunlin {

// Owns one object for each of some processes, in memory that does not grow with the job. The ranks
// nearest to this one, which usually include those of its node, are an array. Others are hashed.
template <class Value>
class ProcMap {
 public:
  ProcMap(Proc self, int job_size)
      : first_index_(std::clamp(static_cast<int>(to_index(self)) - array_size / 2, 0,
                                std::max(job_size - array_size, 0))) {}

  Value* find(Proc proc) const {
    const std::uint32_t index = get_array_index(proc);
    return index < array_.size() ? array_[index].get() : find_hashed(proc);
  }

  Value& insert(Proc proc, std::unique_ptr<Value> value) {
    const std::uint32_t index = get_array_index(proc);
    if (index >= array_size) return *(hashed_[proc] = std::move(value));
    if (index >= array_.size()) array_.resize(index + 1);
    return *(array_[index] = std::move(value));
  }

  void erase(Proc proc) {
    const std::uint32_t index = get_array_index(proc);
    index < array_.size() ? array_[index].reset() : void(hashed_.erase(proc));
  }

  // `visitor` may not insert or erase.
  void for_each(auto visitor) const {
    for (const auto& value : array_) {
      if (value) visitor(*value);
    }
    for (const auto& [proc, value] : hashed_) visitor(*value);
  }

 private:
  static constexpr int array_size = engine_tuning::directly_indexed_peer_count;

  // Wraps around for a process before the array.
  std::uint32_t get_array_index(Proc proc) const { return to_index(proc) - first_index_; }

  [[gnu::noinline]] Value* find_hashed(Proc proc) const {
    const auto entry = hashed_.find(proc);
    return entry == hashed_.end() ? nullptr : entry->second.get();
  }

  std::vector<std::unique_ptr<Value>> array_;
  const std::uint32_t first_index_;
  std::unordered_map<Proc, std::unique_ptr<Value>> hashed_;
};

}  // namespace dunlin
