#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "device/buffer_pool.hpp"
#include "device/ipc_cache.hpp"
#include "device/queue.hpp"

namespace dunlin::device {

// The library's resources in one of the program's contexts. Thread-safe, and never destroyed.
class Context {
  const std::unique_ptr<DriverContext> driver_context_;

 public:
  explicit Context(std::unique_ptr<DriverContext> driver_context)
      : driver_context_(std::move(driver_context)) {}

  const Uuid& get_device_uuid() const { return driver_context_->get_device_uuid(); }
  std::unique_ptr<Queue> create_queue() {
    return std::make_unique<Queue>(driver_context_->create_stream());
  }

  // Calls `add_operations` with a queue of the caller's own, and waits for the operations.
  void run_operations(auto add_operations) {
    std::unique_ptr<Queue> queue = take_idle_queue();
    add_operations(*queue);
    queue->synchronize();
    const std::scoped_lock lock(mutex_);
    idle_queues_.push_back(std::move(queue));
  }

  BufferPool pinned_pool{*driver_context_, Residence::pinned_host};
  BufferPool device_pool{*driver_context_, Residence::device};
  IpcCache ipc_cache{*driver_context_};

 private:
  std::unique_ptr<Queue> take_idle_queue();

  std::mutex mutex_;
  std::vector<std::unique_ptr<Queue>> idle_queues_;
};

// `buffer` is on a device, and not empty.
Context& get_context(const ConstBuffer& buffer);

// Starts the thread that closes unused mappings, unless it is running.
void start_expiry_thread();
// Stops that thread, closes all mappings, and frees the large cached buffers.
void release_resources();

}  // namespace dunlin::device
