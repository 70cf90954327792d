#include "tool/report/report.hpp"

#include <algorithm>
#include <tuple>

#include "base/format.hpp"
#include "tool/source/symbolizer.hpp"

namespace dunlin::tool {
namespace {

// The blocking calls in which a rank may wait for any other.
bool is_blocking_collective(std::string_view call) {
  constexpr std::array prefixes = {
      "MPI_Allgather",  "MPI_Allreduce", "MPI_Alltoall", "MPI_Barrier",  "MPI_Bcast",
      "MPI_Comm_split", "MPI_Exscan",    "MPI_Finalize", "MPI_Gather",   "MPI_Neighbor_",
      "MPI_Reduce",     "MPI_Scan",      "MPI_Scatter",  "MPI_Win_fence"};
  return call != "MPI_Reduce_local" && std::ranges::any_of(prefixes, [&](const char* prefix) {
           return call.starts_with(prefix);
         });
}

}  // namespace

void Report::add(Rank rank, const ReportRecord& record) {
  RankSummary& summary = ranks_[rank];
  switch (record.topic) {
    case Topic::run:
      summary.cpus = record.key;
      summary.run_time = record.sum;
      return;
    case Topic::cpu_wait:
      summary.cpu_wait = record;
      return;
    case Topic::sender:
      summary.senders.push_back(
          {std::strtoull(record.key.c_str(), nullptr, 10), record.count, record.sum});
      return;
    case Topic::wait: {
      const auto position = std::ranges::find_if(
          longest_waits_, [&](const PeerWait& wait) { return wait.time < record.sum; });
      longest_waits_.insert(position, {rank, record.key, record.count, record.sum});
      if (longest_waits_.size() > max_row_count) longest_waits_.pop_back();
      return;
    }
    case Topic::selection:
      selections_.add(parse_selection(record.key));
      return;
    case Topic::unfinished: {
      const bool is_shown = !record.key.empty() && unfinished_lines_.size() < max_row_count;
      const std::string repeat_suffix =
          record.count > 1 ? format_text(" ({} times)", record.count) : "";
      if (is_shown) {
        unfinished_lines_.push_back(
            format_text("  rank {}: {}{}\n", rank, record.key, repeat_suffix));
      } else {
        omitted_unfinished_count_ += record.count;
      }
      return;
    }
    case Topic::call:
      summary.mpi_time += record.sum;
      if (is_blocking_collective(record.key)) summary.collective_time += record.sum;
      break;
    default:
      break;
  }
  Total& total = totals_[static_cast<int>(record.topic)][record.key];
  total.count += record.count;
  total.sum += record.sum;
  ++total.rank_count;
  if (record.sum > total.max_sum) {
    std::tie(total.max_sum, total.max_rank) = std::tie(record.sum, rank);
  }
}

Report::NamedTotals Report::list_totals(Topic topic, std::size_t resolved_count) const {
  Symbolizer symbolizer(3 * os::second);
  NamedTotals totals;
  for (const auto* entry :
       sort_descending(get_totals(topic), [](const Total& total) { return total.sum; })) {
    std::string& name = totals.emplace_back(*entry).first;
    if (topic != Topic::site || totals.size() > resolved_count) continue;
    const std::size_t space = name.find(' ');
    name =
        format_text("{} at {}", name.substr(0, space), symbolizer.describe(name.substr(space + 1)));
  }
  return totals;
}

std::map<unsigned long, Report::SizeClass> Report::get_size_classes() const {
  std::map<unsigned long, SizeClass> size_classes;
  for (const auto& [key, total] : get_totals(Topic::size)) {
    char* traffic = nullptr;
    SizeClass& size_class = size_classes[std::min(std::strtoul(key.c_str(), &traffic, 10), 63UL)];
    size_class.counts.at(std::strtoul(traffic, nullptr, 10)) += total.count;
    size_class.bytes += total.sum;
  }
  return size_classes;
}

}  // namespace dunlin::tool
