#pragma once

#include <atomic>
#include <span>

#include "coll/shm/shm_layout.hpp"
#include "memory/shared_copy.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::coll {

// Polls the one flag of another rank that this rank is waiting for, and implements the wakeup
// protocol between ranks that sleep on each other's flags.
class FlagWaiter {
 public:
  // Both spans are indexed by local rank.
  FlagWaiter(std::span<RankControl> controls, std::span<shm::LocalPeer* const> peers,
             int local_rank)
      : local_control_(controls[local_rank]),
        controls_(controls),
        peers_(peers),
        local_rank_(local_rank) {}

  // `size` is the likely size of the current call's slots.
  void set_expected_bytes(Bytes size) {
    extra_line_count_ = size <= Slot::max_inline_bytes ? Slot::count_extra_lines(size) : 0;
  }
  void await_slot(const Slot& slot, int owner, SequenceNumber target) {
    awaited_ = {&slot.sequence_number, target, owner, true};
  }
  void await_finished(int owner, SequenceNumber target) {
    awaited_ = {&controls_[owner].finished, target, owner, false};
  }
  int get_awaited_rank() const { return awaited_.owner; }
  bool is_awaiting_slot() const { return awaited_.is_slot; }

  bool is_flag_set() const {
    // Inline data is then transferred in parallel with its flag, and not after it.
    for (int line = 1; line <= extra_line_count_; ++line) {
      prefetch_for_read(reinterpret_cast<const std::byte*>(awaited_.flag) +
                        line * cache_line_bytes);
    }
    const SequenceNumber value = awaited_.flag->load(std::memory_order_relaxed);
    return awaited_.is_slot ? value == awaited_.target : has_reached(value, awaited_.target);
  }
  bool spin_until_flag_set(int spin_count) const {
    for (; spin_count > 0; --spin_count) {
      os::cpu_relax();
      if (is_flag_set()) return true;
    }
    return false;
  }

  // Makes the awaited rank wake this one at its next `notify_watchers`. Test the flag afterwards.
  void register_watcher();
  // Call after each store to a flag of this rank.
  void notify_watchers() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (local_control_.has_watchers.load(std::memory_order_relaxed)) [[unlikely]] {
      wake_watchers();
    }
  }

 private:
  struct AwaitedFlag {
    const std::atomic<SequenceNumber>* flag = nullptr;
    SequenceNumber target = 0;
    int owner = 0;
    bool is_slot = false;
  };

  void wake_watchers();

  RankControl& local_control_;
  AwaitedFlag awaited_;
  int extra_line_count_ = 0;
  const std::span<RankControl> controls_;
  const std::span<shm::LocalPeer* const> peers_;
  const int local_rank_;
};

}  // namespace dunlin::coll
