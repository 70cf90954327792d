// The report as text. Long lists are truncated to their most significant rows.
#include <algorithm>
#include <ranges>

#include "base/format.hpp"
#include "tool/report/report.hpp"
#include "tool/report/units.hpp"

namespace dunlin::tool {
namespace {

std::string format_section(std::string_view heading, const std::string& rows) {
  return rows.empty() ? rows : format_text("\n{}\n{}", heading, rows);
}

}  // namespace

std::string Report::format_report() const {
  std::uint64_t max_run_time = 0;
  std::uint64_t total_run_time = 0;
  std::uint64_t mpi_time = 0;
  for (const auto& [rank, summary] : ranks_) {
    max_run_time = std::max(max_run_time, summary.run_time);
    total_run_time += summary.run_time;
    mpi_time += summary.mpi_time;
  }
  return format_text("Dunlin report: {} rank{}, {}, {} of it in MPI\n", ranks_.size(),
                     ranks_.size() == 1 ? "" : "s", format_duration(max_run_time),
                     format_percentage(mpi_time, total_run_time)) +
         format_findings() + format_times("Time by call", Topic::call, 2 * max_row_count) +
         format_times("Time by call site", Topic::site, max_row_count) +
         format_times("Time by communicator", Topic::comm, max_row_count) + format_ranks() +
         format_section("Wait time by peer", format_waits()) +
         format_section("Nonblocking operations", format_overlap()) + format_sizes() +
         format_section("File access", format_file_access()) +
         format_selections(SelectionKind::collective) +
         format_selections(SelectionKind::point_to_point) + format_decisions() +
         format_section("Unfinished at finalize", format_unfinished());
}

std::string Report::format_times(std::string_view heading, Topic topic,
                                 std::size_t row_count) const {
  NamedTotals totals = list_totals(topic, row_count);
  if (totals.empty()) return {};
  Total remainder;
  for (; totals.size() > row_count; totals.pop_back()) {
    remainder = {remainder.count + totals.back().second.count,
                 remainder.sum + totals.back().second.sum};
  }
  std::size_t width = 28;
  for (const auto& [name, total] : totals) width = std::max(width, name.size());
  constexpr auto row = "  {:<{}}{:>12}{:>11}{:>11}   {}\n";
  std::string text = format_text(row, "", width, "calls", "total", "mean", "maximum");
  for (const auto& [name, total] : totals) {
    text +=
        format_text(row, name, width, total.count, format_duration(total.sum),
                    format_duration(total.sum / std::max<std::uint64_t>(total.count, 1)),
                    format_text("{} on rank {}", format_duration(total.max_sum), total.max_rank));
  }
  if (remainder.count)
    text += format_text(row, "all others", width, remainder.count, format_duration(remainder.sum),
                        "", "");
  return format_section(heading, text);
}

std::string Report::format_findings() const {
  std::string text;
  for (const auto& [problem, remedy] : list_findings())
    text += format_text("  {}\n      {}\n", problem, remedy);
  return format_section("Findings", text);
}

std::string Report::format_file_access() const {
  constexpr std::string_view prefix = "file_bytes_";
  std::string text;
  for (const auto& [name, total] : get_totals(Topic::counter)) {
    if (name.starts_with(prefix))
      text +=
          format_text("  {:<28}{:>12}\n", name.substr(prefix.size()), format_bytes(total.count));
  }
  return text;
}

// In a large job, only the ranks with the most and the least time in MPI.
std::string Report::format_ranks() const {
  constexpr auto row = "  {:<12}{:>11}{:>7}{:>16}   {}\n";
  auto sorted =
      sort_descending(ranks_, [](const RankSummary& summary) { return summary.mpi_time; });
  const bool is_truncated = sorted.size() > 2 * max_row_count;
  if (is_truncated) sorted.erase(sorted.begin() + max_row_count, sorted.end() - max_row_count);
  std::ranges::sort(sorted, [](auto* a, auto* b) { return a->first < b->first; });
  std::string text =
      format_text(row, "", "in MPI", "share", "in collectives", "binding: host, CPUs");
  for (const auto* entry : sorted) {
    const auto& [rank, summary] = *entry;
    text += format_text(row, format_text("rank {}", rank), format_duration(summary.mpi_time),
                        format_percentage(summary.mpi_time, summary.run_time),
                        format_duration(summary.collective_time), summary.cpus);
  }
  return format_section(is_truncated ? "Time by rank (highest and lowest only)" : "Time by rank",
                        text);
}

std::string Report::format_waits() const {
  std::string text;
  for (const PeerWait& wait : longest_waits_) {
    text += format_text("  rank {} waited {} for {}, over {} message{}\n", wait.rank,
                        format_duration(wait.time), wait.peer, wait.request_count,
                        wait.request_count == 1 ? "" : "s");
  }
  if (ranks_.size() < 2) return text;
  // The rank that enters collectives last spends the least time in them.
  const auto sorted =
      sort_descending(ranks_, [](const RankSummary& summary) { return summary.collective_time; });
  const auto& [slowest_rank, slowest_summary] = *sorted.back();
  std::uint64_t excess = 0;
  for (const auto& [rank, summary] : ranks_) {
    excess += summary.collective_time - slowest_summary.collective_time;
  }
  excess /= ranks_.size() - 1;
  if (excess > slowest_summary.collective_time / 4 && excess > slowest_summary.run_time / 100) {
    text += format_text(
        "  in collectives, the others waited for rank {}: {} longer than it, on average\n",
        slowest_rank, format_duration(excess));
  }
  return text;
}

std::string Report::format_overlap() const {
  std::string text;
  for (const auto& [name, total] : get_totals(Topic::overlap) | std::views::reverse) {
    text += format_text("  {:<28}{:>12}   at most {} on rank {}\n", name,
                        format_duration(total.sum), format_duration(total.max_sum), total.max_rank);
  }
  return text;
}

std::string Report::format_sizes() const {
  constexpr auto row = "  {:<26}{:>14}{:>12}{:>12}{:>12}\n";
  const std::map<unsigned long, SizeClass> size_classes = get_size_classes();
  if (size_classes.empty()) return {};
  std::string text = format_text(row, "", "point to point", "collective", "one-sided", "total");
  for (const auto& [bits, size_class] : size_classes) {
    const std::string name = bits == 0
                                 ? "empty"
                                 : format_text("{} to under {}", format_bytes(1ULL << (bits - 1)),
                                               format_bytes(1ULL << bits));
    text += format_text(row, name, size_class.counts[0], size_class.counts[1], size_class.counts[2],
                        format_bytes(size_class.bytes));
  }
  return format_section("Message sizes", text);
}

std::string Report::format_selections(SelectionKind kind) const {
  constexpr auto row = "  {:<27} {:<25} {:<20}{:>10}\n";
  std::string text;
  for (const Selection& selection : selections_.get_merged_rows()) {
    if (selection.kind != kind) continue;
    text +=
        format_text(row, selection.operation, selection.algorithm,
                    format_size_range(selection.min_bytes, selection.max_bytes), selection.count);
  }
  if (text.empty()) return text;
  if (kind == SelectionKind::collective) {
    return format_section("Collective algorithms",
                          format_text(row, "", "algorithm", "sizes", "calls") + text);
  }
  return format_section("Point-to-point protocols",
                        format_text(row, "", "protocol", "sizes", "messages") + text);
}

std::string Report::format_decisions() const {
  std::string decision_rows;
  for (const auto& [decision, total] : get_totals(Topic::decision)) {
    const bool is_on_all_ranks = total.rank_count == ranks_.size();
    decision_rows +=
        format_text("  {}{}\n", decision,
                    is_on_all_ranks ? "" : format_text(", on {} of the ranks", total.rank_count));
  }
  std::string counter_rows;
  for (const auto& [name, total] : get_totals(Topic::counter)) {
    counter_rows += format_text("  {:<28}{:>12}\n", name, total.count);
  }
  return format_section("Path decisions", decision_rows) + format_section("Counters", counter_rows);
}

std::string Report::format_unfinished() const {
  std::string text;
  for (const std::string& line : unfinished_lines_) text += line;
  return omitted_unfinished_count_
             ? format_text("{}  and {} more\n", text, omitted_unfinished_count_)
             : text;
}

}  // namespace dunlin::tool
