// What a blocked rank publishes for deadlock detection.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string>

#include "engine/vci.hpp"

namespace dunlin::tool {

struct WaitProperties {
  PacketCounts packet_counts;
  Proc peer = any_proc;
  bool has_unprinted_peer = false;  // `peer` comes from a collective, and is not in the rows
  bool has_other_threads = false;   // threads outside MPI, which may still run
  bool is_polling = false;
  bool is_tentative = false;  // the rank may yet make a call that ends the wait of another
};

// Written by its rank, in shared memory. The release store of `check_count` publishes the rest.
struct WaitRecord {
  std::atomic<std::uint64_t> episode;
  std::atomic<std::uint64_t> check_count;
  WaitProperties properties;
  std::array<char, 4000> rows;
};

// A copy, at rank 0.
struct RankWait : WaitProperties {
  std::string rows;
};

// The cycle, if there is one, and the rows of all ranks.
std::string format_wait_table(std::span<const RankWait> waits);

}  // namespace dunlin::tool
