// The placement of a job, in the text form that PMIx gives its clients.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace dunlin::boot {

// The index in `host_list` of each rank's host. `host_list` and the results of `get_rank_list` are
// separated by commas. Empty unless they list each of `rank_count` ranks exactly once.
std::vector<int> parse_node_map(
    std::string_view host_list, int rank_count,
    const std::function<std::string(const std::string& host)>& get_rank_list);

}  // namespace dunlin::boot
