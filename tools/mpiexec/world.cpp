#include "mpiexec/world.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "os/shared_file.hpp"

namespace dunlin::mpiexec {

World::World(const std::vector<topo::CpuSet>& cpus)
    : size_(static_cast<int>(cpus.size())), table_(os::make_shared_file("dunlin-ranks"), size_) {
  for (int rank = 0; rank < size_; ++rank) table_.get_entries()[rank].cpus = cpus[rank];
}

void World::admit_rank(const os::LocalSocket& client, boot::JoinReply join_reply,
                       int ranks_per_node, const os::Fields& extra_fields) {
  if (ranks_per_node == 0) ranks_per_node = size_;
  if (ranks_per_node_ > 0 && ranks_per_node != ranks_per_node_) {
    fail(ErrorClass::other, "DUNLIN_RANKS_PER_NODE differs between ranks; set it with -genv");
  }
  ranks_per_node_ = ranks_per_node;
  const int node_index = join_reply.rank / ranks_per_node;
  Node& node = incomplete_nodes_[node_index];
  if (node.admitted_count == 0) node.memory = os::make_shared_file("dunlin-node");

  join_reply.key = key_;
  os::Fields reply{"ok", {reinterpret_cast<const char*>(&join_reply), sizeof join_reply}};
  reply.insert(reply.end(), extra_fields.begin(), extra_fields.end());
  client.send_message(reply, std::array{table_.get_fd(), node.memory.get()});
  if (++node.admitted_count == std::min(ranks_per_node, size_ - node_index * ranks_per_node)) {
    incomplete_nodes_.erase(node_index);
  }
}

void World::put_value(int rank, const std::string& key, const std::string& value) {
  values_[{rank, key}] = value;
}

const std::string& World::get_value(int rank, const std::string& key) const {
  const auto found = values_.find({rank, key});
  if (found == values_.end()) fail(ErrorClass::intern, "rank {} has not published {}", rank, key);
  return found->second;
}

bool World::is_connected(bool is_spawned) const {
  return std::ranges::any_of(
      table_.get_entries(), [&](const boot::HostRankTable::RankEntry& entry) {
        if (!entry.was_connected.load(std::memory_order_acquire)) return is_spawned;
        return entry.job_connection_count.load(std::memory_order_relaxed) > 0;
      });
}

bool World::is_blocked(int rank) const {
  // A blocked rank renews its report several times in this interval.
  constexpr os::Nanoseconds max_report_age = os::second / 2;
  const os::Nanoseconds reported_at =
      table_.get_entries()[rank].blocked_time.load(std::memory_order_relaxed);
  return os::get_monotonic_time() - reported_at < max_report_age;
}

bool World::is_active(int rank) const {
  return table_.get_entries()[rank].is_active.load(std::memory_order_relaxed);
}

}  // namespace dunlin::mpiexec
