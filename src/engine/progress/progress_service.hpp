// Background progress: a thread that makes progress while the application computes. It polls only
// VCIs that no other thread polls, blocks all signals, and runs only hooks of
// ProgressMode::background.
//
// It sleeps on `RankControlBlock::progress_thread_event`, which a local peer signals when it gets
// no reply. In a multi-node job the sleep has a timeout of one millisecond, or a few while the
// application polls continuously or the host is oversubscribed. An idle network wakes it through
// the provider's descriptor instead, if there is one.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "os/descriptor_relay.hpp"

namespace dunlin {

namespace os {
class EventCount;
}

class Runtime;

// Thread-safe.
class ProgressService {
 public:
  explicit ProgressService(Runtime& runtime) : runtime_(runtime) {}

  // Starts the thread, unless it is running. It makes progress whenever its event is signaled.
  void start_thread();
  // Stops and joins the thread, if it is running.
  void stop_thread();
  // Makes the thread poll now.
  void wake_thread() const;

  // Whether no VCI needs a poll until the rank's wakeup event is signaled, even for the network.
  bool try_prepare_sleep();

  // Whether the thread is making progress at this moment.
  bool is_thread_busy() const { return is_busy_.load(std::memory_order_acquire); }

 private:
  friend class ProgressThreadRef;

  os::EventCount& get_wakeup_event() const;
  bool progress_idle_vcis();
  void run_progress_loop();
  bool try_arm_relay();
  void handle_network_event();

  Runtime& runtime_;
  mutable std::mutex thread_mutex_;
  std::thread thread_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_busy_ = false;
  std::atomic<int> reference_count_ = 0;
  std::atomic<bool> is_parked_ = false;  // it sleeps until `network_relay_` reports an event
  std::atomic<bool> has_network_waiter_ = false;  // a caller of `try_prepare_sleep`
  std::atomic<bool> has_network_event_ = false;
  os::DescriptorRelay network_relay_{"dunlin-network", [this] { handle_network_event(); }};
};

// While one exists, the progress thread runs, and also makes progress periodically.
class ProgressThreadRef {
 public:
  explicit ProgressThreadRef(ProgressService& service);
  ProgressThreadRef(const ProgressThreadRef&) = delete;
  ProgressThreadRef& operator=(const ProgressThreadRef&) = delete;
  ~ProgressThreadRef();

 private:
  ProgressService& service_;
};

}  // namespace dunlin
