#pragma once

#include <atomic>
#include <vector>

#include "engine/request/request.hpp"
#include "os/clock.hpp"

namespace dunlin {

// The requests of one VCI that need asynchronous progress, and what the program did after starting
// them. Completion does not touch the list. A Request is never deallocated, so an entry may outlive
// its operation; at worst it then stands for a later one, which causes needless progress.
class WatchList {
 public:
  explicit WatchList(int vci_index) : vci_index_(vci_index) {}

  // Both need the VCI's lock.
  void add_request(Request& request) {
    if (!std::exchange(request.is_watched[vci_index_], true)) requests_.push_back(&request);
    last_request_.store(requests_.back(), std::memory_order_release);
  }
  bool has_active_request() {
    while (!requests_.empty() && requests_.back()->get_state() != Request::State::active) {
      requests_.back()->is_watched[vci_index_] = false;
      requests_.pop_back();
    }
    last_request_.store(requests_.empty() ? nullptr : requests_.back(), std::memory_order_release);
    return !requests_.empty();
  }

  bool has_entries() const { return last_request_.load(std::memory_order_relaxed) != nullptr; }
  bool is_last_request_active() const {
    const Request* request = last_request_.load(std::memory_order_acquire);
    return request && request->get_state() == Request::State::active;
  }

  // The time since `return_time` was spent in MPI, although the program has not polled.
  void discard_compute_time() {
    return_poll_count.store(return_poll_count.load(std::memory_order_relaxed) - 1,
                            std::memory_order_relaxed);
  }

  // Hints for AsyncProgress. Threads that share the VCI may lose each other's updates.
  std::atomic<bool> is_awaited = false;      // a thread is blocked in a wait, and so makes progress
  std::atomic<int> untimed_start_count = 0;  // the starts that may still skip the clock
  // When the program last left MPI with an active request, as far as timed, and its polls so far.
  std::atomic<os::Nanoseconds> return_time = 0;
  std::atomic<std::uint32_t> return_poll_count = 0;
  std::atomic<bool> is_compute_interval_open = false;  // no wait has followed it
  std::atomic<os::Nanoseconds> max_compute_time = 0;   // since the last wait

 private:
  std::atomic<const Request*> last_request_ = nullptr;
  const int vci_index_;
  std::vector<Request*> requests_;
};

}  // namespace dunlin
