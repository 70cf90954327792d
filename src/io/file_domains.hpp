// The plan of two-phase I/O: which ranks are aggregators, and which ranges of the file they access.
// These are pure functions, so all ranks compute the same plan.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "io/striping.hpp"

namespace dunlin::io {

// What the plan needs to know about a file. All ranks use the values of rank 0.
struct FileLayout {
  bool is_local = true;
  Bytes block_bytes = 1;  // the file system's preferred unit of I/O
  Striping striping{};

  // Two aggregators should not write to one unit of this size: they would contend for its lock.
  Bytes get_alignment() const {
    return striping.stripe_bytes ? striping.stripe_bytes : block_bytes;
  }
};

// Window `i` starts at offset `i * window_bytes`. The windows are assigned to the aggregators
// cyclically, so a range of the file has the same aggregator in every access.
struct FileDomains {
  Bytes window_bytes = 0;
  std::int64_t windows_per_aggregator = 1;  // in one round
  std::shared_ptr<const std::vector<Rank>> aggregators;

  int get_aggregator_count() const { return static_cast<int>(aggregators->size()); }
  Rank get_aggregator(std::int64_t window_index) const {
    return (*aggregators)[window_index % get_aggregator_count()];
  }
  std::int64_t get_windows_per_round() const {
    return windows_per_aggregator * get_aggregator_count();
  }
  // Sets the first two fields. An aggregator holds at most `buffer_bytes`, which must be positive.
  void fit_windows(const FileLayout& layout, Bytes buffer_bytes);
};

// Returns an identifier of the node of a rank.
using NodeLookup = std::function<int(Rank)>;

// The defaults of cb_buffer_size and cb_nodes.
Bytes select_buffer_bytes(const FileLayout& layout);
int select_aggregator_count(const FileLayout& layout, int rank_count, const NodeLookup& get_node);

// Takes aggregators from the nodes in round-robin order, and spaces those of one node evenly among
// its ranks. `aggregator_count` is in 1..`rank_count`.
std::vector<Rank> select_aggregators(int aggregator_count, int rank_count,
                                     const NodeLookup& get_node);

}  // namespace dunlin::io
