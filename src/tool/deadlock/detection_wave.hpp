// Decides from the WaitRecords of all ranks that none can make progress.
//
// In a wave, the first rank of each node takes a snapshot of the node's episodes and check counts.
// If every count then grows within the same episode, all those ranks were blocked at one instant,
// and have since processed every message that shared memory held. No time limit is involved: a rank
// that is slow, swapped out or stopped in a debugger does not increment its count.
//
// A wave's query goes down a tree of the nodes, and sums come up. Only a blocked rank starts or
// forwards either, so a job that makes progress sends nothing. If two waves in sequence find the
// same episodes, and as many network packets received as sent, the job is deadlocked. A third one
// then brings the rows to rank 0.
#pragma once

#include <optional>
#include <vector>

#include "tool/deadlock/wait_record.hpp"

namespace dunlin::tool {

class DetectionWave {
 public:
  DetectionWave();

  // For the first rank of a node, while it is blocked. At rank 0, it returns the waits of all ranks
  // once for each deadlock.
  std::optional<std::vector<RankWait>> advance_wave(os::Nanoseconds now);

 private:
  struct Sums {
    std::uint64_t episode = 0;
    PacketCounts packet_counts;
    bool operator==(const Sums&) const = default;
  };
  struct Packet {
    enum class Kind : std::uint8_t { query, query_with_rows, sums, rows };
    Kind kind = Kind::query;
    Rank rank = 0;
    std::uint64_t episode = 0;
    WaitProperties properties;
  };
  struct Snapshot {
    std::uint64_t episode;
    std::uint64_t check_count;
  };

  static void send_packet(Rank destination, const Packet& packet, std::string_view rows = {});
  void receive_packets();
  void begin_wave(bool with_rows);
  void take_snapshots();
  bool try_add_node();
  std::optional<std::vector<RankWait>> evaluate_wave(os::Nanoseconds now);

  Rank parent_ = proc_null;
  std::vector<Rank> children_;

  bool is_active_ = false;
  bool has_rows_ = false;
  bool is_node_added_ = false;
  std::size_t missing_sum_count_ = 0;
  std::vector<Snapshot> snapshots_;  // by local index
  Sums sums_;

  // Only at rank 0.
  os::Nanoseconds next_wave_time_ = 0;
  Sums previous_sums_;
  std::uint64_t reported_episode_ = 0;
  std::vector<RankWait> waits_;
  int missing_row_count_ = 0;
};

}  // namespace dunlin::tool
