#include "boot/node_map.hpp"

#include <algorithm>

#include "os/text_file.hpp"

namespace dunlin::boot {

std::vector<int> parse_node_map(
    std::string_view host_list, int rank_count,
    const std::function<std::string(const std::string& host)>& get_rank_list) {
  constexpr int no_host = -1;
  std::vector<int> host_by_rank(rank_count, no_host);
  for (int host_index = 0; const std::string& host : os::split_text(host_list, ",")) {
    for (const std::string& text : os::split_text(get_rank_list(host), ",")) {
      const int rank = os::parse_int(text).value_or(-1);
      if (rank < 0 || rank >= rank_count || host_by_rank[rank] != no_host) return {};
      host_by_rank[rank] = host_index;
    }
    ++host_index;
  }
  if (std::ranges::contains(host_by_rank, no_host)) return {};
  return host_by_rank;
}

}  // namespace dunlin::boot
