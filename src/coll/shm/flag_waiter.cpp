#include "coll/shm/flag_waiter.hpp"

#include <bit>

namespace dunlin::coll {

void FlagWaiter::register_watcher() {
  RankControl& owner = controls_[awaited_.owner];
  owner.watchers[local_rank_ % RankControl::watcher_bits / 64].fetch_or(std::uint64_t{1}
                                                                        << local_rank_ % 64);
  owner.has_watchers.exchange(true);
}

void FlagWaiter::wake_watchers() {
  const auto rank_count = static_cast<int>(peers_.size());
  local_control_.has_watchers.exchange(false, std::memory_order_acquire);
  for (int word = 0; word < std::ssize(local_control_.watchers) && word * 64 < rank_count; ++word) {
    std::uint64_t bits = local_control_.watchers[word].exchange(0, std::memory_order_acquire);
    for (; bits != 0; bits &= bits - 1) {
      for (int watcher = word * 64 + std::countr_zero(bits); watcher < rank_count;
           watcher += RankControl::watcher_bits) {
        peers_[watcher]->notify_waiters();
      }
    }
  }
}

}  // namespace dunlin::coll
