#include "tool/deadlock/wait_record.hpp"

#include "base/format.hpp"
#include "tool/deadlock/wait_table.hpp"

namespace dunlin::tool {
namespace {

constexpr std::size_t max_group_count = 24;

// The rank that `rank` waits for. The ranks of a collective forward messages, so in a collective it
// is the first rank along the wait-for chain that is in a different call. O(ranks).
std::uint32_t find_awaited_rank(Rank rank, std::span<const RankWait> waits) {
  const auto get_call = [&](Rank other_rank) {
    return std::string_view(waits[other_rank].rows).substr(0, waits[other_rank].rows.find('\n'));
  };
  const auto get_next = [&](Rank other_rank) {
    return static_cast<Rank>(to_index(waits[other_rank].peer));
  };
  Rank current = rank;
  for (int steps = 0; steps < std::ssize(waits); ++steps) {
    const bool is_forwarding =
        waits[current].has_unprinted_peer && get_call(current) == get_call(rank);
    if (!is_forwarding) return current == rank ? get_next(rank) : current;
    current = get_next(current);
  }
  return get_next(rank);
}

// Searches the wait-for graph for a cycle, starting from every rank.
std::string describe_cycle(std::span<const RankWait> waits) {
  const auto rank_count = static_cast<int>(waits.size());
  std::vector<Rank> reached_from(rank_count, -1);
  const auto get_next = [&](Rank rank) { return find_awaited_rank(rank, waits); };
  for (Rank first = 0; first < rank_count; ++first) {
    std::uint32_t current = first;
    for (; current < reached_from.size() && reached_from[current] < 0;
         current = get_next(static_cast<Rank>(current))) {
      reached_from[current] = first;
    }
    if (current >= reached_from.size() || reached_from[current] != first) continue;
    std::string text = format_text("  cycle: rank {}", current);
    std::size_t length = 0;
    std::uint32_t rank = current;
    do {
      rank = get_next(static_cast<Rank>(rank));
      if (++length == max_group_count && rank != current) text += " -> ...";
      if (length < max_group_count || rank == current) text += format_text(" -> rank {}", rank);
    } while (rank != current);
    return text + '\n';
  }
  return {};
}

}  // namespace

// Consecutive ranks with identical rows are printed as one group.
std::string format_wait_table(std::span<const RankWait> waits) {
  const auto rank_count = static_cast<int>(waits.size());
  std::string text = describe_cycle(waits);
  Symbolizer symbolizer(2 * os::second);
  const auto get_full_rows = [&](Rank rank) {
    std::string rows = waits[rank].rows;
    if (waits[rank].has_unprinted_peer) {
      rows.insert(rows.size() - 1,
                  format_text("waits for: rank {}\n", find_awaited_rank(rank, waits)));
    }
    return rows;
  };
  std::size_t group_count = 0;
  for (Rank first = 0, end = 0; first < rank_count; first = end) {
    const std::string shared_rows = get_full_rows(first);
    while (end < rank_count && get_full_rows(end) == shared_rows) ++end;
    const std::string label = end == first + 1 ? format_text("  rank {}", first)
                                               : format_text("  ranks {} to {}", first, end - 1);
    // A long table keeps every rank, but only the first line of each.
    const std::string rows = format_rows(label, shared_rows, symbolizer);
    text += ++group_count <= max_group_count ? rows : rows.substr(0, rows.find('\n') + 1);
  }
  return text;
}

}  // namespace dunlin::tool
