// Many ranks in one thread, on a synthetic cluster. A seeded scheduler picks which rank runs and
// when messages arrive. An idle rank sleeps on its EventCount, so a missing notification is a
// deadlock.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "coll/collectives.hpp"
#include "coll/critical_path.hpp"
#include "coll/simulated_process.hpp"

namespace dunlin::test {

// One read of another rank's published data.
struct ReadRecord {
  int reader;
  int writer;
  Bytes size;
};

class Simulation {
 public:
  Simulation(Cluster cluster, std::uint64_t seed);
  ~Simulation();

  // Runs `program` on each rank of a new team of `ranks`, all if empty. Returns each one's error
  // message, or "". Throws on deadlock. With `remote_ranks`, those run it too, and the teams
  // are the two groups of an intercommunicator.
  std::vector<std::string> run(const std::function<Task(coll::Team&)>& program,
                               std::vector<int> ranks = {},
                               const std::vector<int>& remote_ranks = {});

  // For a program whose ranks wait for a condition of its own.
  void wake_all_ranks();

  // The object of `type` that contains `rank`, numbered across the cluster.
  int get_object_index(int rank, topo::ObjectType type) const;
  // Memory that all ranks map, which lasts as long as the simulation.
  std::byte* allocate_shared_memory(Bytes size);

  std::vector<ReadRecord> reads;
  std::optional<CriticalPath> critical_path;  // counted while it exists
  std::uint64_t sent_message_count = 0;
  std::set<std::pair<int, int>> connections;  // senders and receivers on different nodes

 private:
  class Process;
  struct World;

  Cluster cluster_;
  std::mt19937_64 random_;
  std::unique_ptr<World> world_;
  std::vector<std::unique_ptr<Process>> processes_;
  Context next_context_ = 0;
};

}  // namespace dunlin::test
