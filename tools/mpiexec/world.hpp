// What the ranks of one MPI_COMM_WORLD share through the launcher.
#pragma once

#include <map>
#include <string>

#include "boot/host_rank_table.hpp"
#include "boot/launcher_protocol.hpp"
#include "os/local_socket.hpp"

namespace dunlin::mpiexec {

class World {
 public:
  // `cpus` is the planned binding of each rank.
  explicit World(const std::vector<topo::CpuSet>& cpus);
  // The world of a singleton, which has created its own host rank table.
  explicit World(os::Fd table) : size_(1), table_(std::move(table), 1) {}

  // Sends a rank its `join_reply`, with the world's key, the rank table and its node's segment.
  void admit_rank(const os::LocalSocket& client, boot::JoinReply join_reply, int ranks_per_node,
                  const os::Fields& extra_fields);

  void put_value(int rank, const std::string& key, const std::string& value);
  const std::string& get_value(int rank, const std::string& key) const;

  bool is_active(int rank) const;
  // Whether the rank cannot progress until another rank acts.
  bool is_blocked(int rank) const;
  // Whether any rank is connected to another job, or, if `is_spawned`, has not reached its parents.
  bool is_connected(bool is_spawned) const;
  bool has_exited(int rank) const { return table_.has_terminated(rank); }

 private:
  struct Node {
    os::Fd memory;
    int admitted_count = 0;
  };

  const int size_;
  const std::uint64_t key_ = os::generate_random_bits();
  int ranks_per_node_ = 0;  // 0 until the first rank joins

  boot::HostRankTable table_;
  std::map<int, Node> incomplete_nodes_;  // the nodes that still expect ranks
  std::map<std::pair<int, std::string>, std::string> values_;
};

}  // namespace dunlin::mpiexec
