#include "device/context.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <ranges>
#include <thread>

#include "base/no_destructor.hpp"
#include "device/detection.hpp"
#include "device/tuning.hpp"
#include "os/signal_blocked_thread.hpp"

namespace dunlin::device {
namespace {

struct ContextTable {
  std::mutex mutex;
  std::map<std::uint64_t, Context> contexts;  // by the driver's identifier
  std::thread expiry_thread;
  std::condition_variable stop_condition;

  // The lock is not held while the caller uses them, since a context's own locks precede it.
  std::vector<Context*> list_contexts() {
    const std::scoped_lock lock(mutex);
    return contexts | std::views::transform([](auto& entry) { return &entry.second; }) |
           std::ranges::to<std::vector>();
  }

  // Returns false once this thread has been told to stop.
  bool wait_for_expiry() {
    std::unique_lock lock(mutex);
    return !stop_condition.wait_for(
        lock, std::chrono::nanoseconds(tuning::import_expiry_interval),
        [&] { return expiry_thread.get_id() != std::this_thread::get_id(); });
  }
};

ContextTable& get_context_table() {
  static NoDestructor<ContextTable> table;
  return *table;
}

}  // namespace

std::unique_ptr<Queue> Context::take_idle_queue() {
  const std::scoped_lock lock(mutex_);
  if (idle_queues_.empty()) return create_queue();
  std::unique_ptr<Queue> queue = std::move(idle_queues_.back());
  idle_queues_.pop_back();
  return queue;
}

Context& get_context(const ConstBuffer& buffer) {
  const auto address = reinterpret_cast<Address>(buffer.data());
  const std::uint64_t id = get_driver().find_context_id(address);
  ContextTable& table = get_context_table();
  const std::scoped_lock lock(table.mutex);
  if (const auto entry = table.contexts.find(id); entry != table.contexts.end())
    return entry->second;
  return table.contexts.try_emplace(id, get_driver().open_context(address)).first->second;
}

void start_expiry_thread() {
  ContextTable& table = get_context_table();
  const std::scoped_lock lock(table.mutex);
  if (table.expiry_thread.joinable()) return;
  table.expiry_thread = os::start_signal_blocked_thread([&table] {
    pthread_setname_np(pthread_self(), "dunlin-device");
    while (table.wait_for_expiry()) {
      for (Context* context : table.list_contexts()) context->ipc_cache.expire_imports();
    }
  });
}

void release_resources() {
  ContextTable& table = get_context_table();
  std::unique_lock lock(table.mutex);
  std::thread expiry_thread = std::move(table.expiry_thread);
  lock.unlock();
  table.stop_condition.notify_all();
  if (expiry_thread.joinable()) expiry_thread.join();
  for (Context* context : table.list_contexts()) {
    context->ipc_cache.expire_imports();  // marks all as unused
    context->ipc_cache.expire_imports();
    context->pinned_pool.trim();
    context->device_pool.trim();
  }
}

}  // namespace dunlin::device
