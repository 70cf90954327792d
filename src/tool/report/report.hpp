// Formats the output of `mpiexec --report`.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/types.hpp"
#include "tool/report/selection_table.hpp"

namespace dunlin::tool {

// One measurement of one rank. Each topic below lists its `key`, then its `count` and `sum`.
struct ReportRecord {
  enum class Topic {
    run,         // its CPUs; nanoseconds since MPI started
    call,        // a function; calls, nanoseconds
    site,        // a function and a location; the same
    comm,        // a communicator; the same
    sender,      // a rank; messages and bytes received from it
    cpu_wait,    // the number of its CPUs; threads, nanoseconds that they waited for a CPU
    slow_path,   // a path decision, a tab and its remedy
    wait,        // a peer's rank; requests, nanoseconds
    size,        // the bit width of a size, and its Traffic; operations, bytes
    selection,   // a serialized Selection
    decision,    // a path decision; occurrences
    counter,     // a counter; its value
    overlap,     // hidden or exposed; nanoseconds
    unfinished,  // an unreceived message or unfinished request
  };

  Topic topic;
  std::string key;
  std::uint64_t count = 0;
  std::uint64_t sum = 0;
};

// Aggregates the records of all ranks.
class Report {
 public:
  void add(Rank rank, const ReportRecord& record);
  // report_text.cpp
  std::string format_report() const;
  // report_json.cpp
  std::string format_json() const;
  std::string format_page() const;

 private:
  using Topic = ReportRecord::Topic;

  static constexpr std::size_t max_row_count = 8;

  struct Total {
    std::uint64_t count = 0;
    std::uint64_t sum = 0;
    std::uint64_t rank_count = 0;
    std::uint64_t max_sum = 0;  // over the ranks
    Rank max_rank = 0;
  };
  struct RankSummary {
    std::string cpus;
    std::uint64_t run_time = 0;
    std::uint64_t mpi_time = 0;
    std::uint64_t collective_time = 0;
    ReportRecord cpu_wait{};
    std::vector<std::array<std::uint64_t, 3>> senders;  // rank, messages and bytes
  };
  struct Finding {
    std::string problem;
    std::string remedy;
  };
  struct SizeClass {
    std::array<std::uint64_t, 3> counts{};  // by Traffic
    std::uint64_t bytes = 0;
  };
  using NamedTotals = std::vector<std::pair<std::string, Total>>;
  struct PeerWait {
    Rank rank;
    std::string peer;
    std::uint64_t request_count;
    std::uint64_t time;
  };

  // The entries of a map, in descending order of `get_key`.
  template <class Map, class GetKey>
  static auto sort_descending(const Map& map, GetKey get_key) {
    std::vector<const typename Map::value_type*> sorted;
    sorted.reserve(map.size());
    for (const auto& entry : map) sorted.push_back(&entry);
    std::stable_sort(sorted.begin(), sorted.end(), [&](const auto* a, const auto* b) {
      return get_key(a->second) > get_key(b->second);
    });
    return sorted;
  }
  const std::map<std::string, Total>& get_totals(Topic topic) const {
    return totals_[static_cast<int>(topic)];
  }
  // The largest first. Only the first `resolved_count` sites get their source lines.
  NamedTotals list_totals(Topic topic, std::size_t resolved_count = 0) const;
  std::map<unsigned long, SizeClass> get_size_classes() const;
  std::vector<Finding> list_findings() const;
  std::string format_times(std::string_view heading, Topic topic, std::size_t row_count) const;
  std::string format_findings() const;
  std::string format_file_access() const;
  std::string format_ranks() const;
  std::string format_waits() const;
  std::string format_overlap() const;
  std::string format_sizes() const;
  std::string format_selections(SelectionKind kind) const;
  std::string format_decisions() const;
  std::string format_unfinished() const;

  std::array<std::map<std::string, Total>, static_cast<int>(Topic::unfinished)> totals_;
  std::map<Rank, RankSummary> ranks_;
  SelectionTable selections_;
  std::vector<PeerWait> longest_waits_;
  std::vector<std::string> unfinished_lines_;
  std::uint64_t omitted_unfinished_count_ = 0;
};

}  // namespace dunlin::tool
