// The problems that a user can act on, each with its remedy.
#include <algorithm>

#include "base/format.hpp"
#include "os/clock.hpp"
#include "tool/report/report.hpp"
#include "tool/report/units.hpp"

namespace dunlin::tool {

// Only what costs a tenth of the run, and at least `min_time`.
std::vector<Report::Finding> Report::list_findings() const {
  static constexpr std::uint64_t min_time = 50 * os::millisecond;
  const auto is_significant = [](std::uint64_t time, const RankSummary& summary) {
    return time > std::max(min_time, summary.run_time / 10);
  };
  const auto get_compute_time = [](const RankSummary& summary) {
    return summary.run_time - std::min(summary.run_time, summary.mpi_time);
  };
  std::vector<Finding> findings;
  const auto& [busiest_rank, busiest] = *sort_descending(ranks_, get_compute_time).front();
  std::uint64_t mean_compute_time = 0;
  for (const auto& [rank, summary] : ranks_)
    mean_compute_time += get_compute_time(summary) / ranks_.size();
  if (is_significant(get_compute_time(busiest) - mean_compute_time, busiest)) {
    findings.emplace_back(
        format_text("Imbalance: rank {} spent {} outside MPI, but the average rank {}.",
                    busiest_rank, format_duration(get_compute_time(busiest)),
                    format_duration(mean_compute_time)),
        format_text("Move work from rank {} to the others.", busiest_rank));
  }
  const auto& [delayed_rank, delayed] = *sort_descending(ranks_, [](const RankSummary& summary) {
                                           return summary.cpu_wait.sum;
                                         }).front();
  if (is_significant(delayed.cpu_wait.sum, delayed)) {
    findings.emplace_back(
        format_text(
            "Shared CPUs: the threads of rank {} waited {} for a CPU (threads: {}, CPUs: {}).",
            delayed_rank, format_duration(delayed.cpu_wait.sum), delayed.cpu_wait.count,
            delayed.cpu_wait.key),
        "Run fewer ranks or threads (OMP_NUM_THREADS), or give each rank more CPUs "
        "(--cpus-per-proc).");
  }
  for (const auto& [key, total] : get_totals(Topic::slow_path)) {
    const std::size_t tab = key.rfind('\t');
    findings.emplace_back(format_text("Slow path: {}.", key.substr(0, tab)), key.substr(tab + 1));
  }
  return findings;
}

}  // namespace dunlin::tool
