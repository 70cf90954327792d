#include "engine/vci.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "engine/runtime.hpp"

namespace dunlin {
namespace {

// Opens a VCI and its network endpoint, once the lock of the polling VCI is released.
class EndpointOpener final : public ProgressHook {
 public:
  EndpointOpener(Runtime& runtime, int vci_index)
      : ProgressHook(ProgressMode::background), runtime_(runtime), vci_index_(vci_index) {}

  Result advance() noexcept override {
    try {
      Vci& vci = runtime_.get_vci(vci_index_);
      const std::scoped_lock lock(vci);
      vci.get_network_endpoint();
    } catch (const Error& error) {
      runtime_.get_failure_state().record_progress_error(format_text("opening VCI {}", vci_index_),
                                                         error);
    }
    delete this;
    return Result::done;
  }

 private:
  Runtime& runtime_;
  int vci_index_;
};

}  // namespace

Vci::Vci(Runtime& runtime, int index)
    : lock_(index),
      index_(index),
      self_(runtime.get_self()),
      is_oversubscribed_(runtime.is_oversubscribed()),
      runtime_(runtime),
      wakeup_event_(runtime.get_local_self().get_control_block().wakeup_event),
      connections_(runtime, index,
                   FlowControl::compute_initial_credits(runtime.get_placement().size)),
      flow_control_(self_, connections_),
      matcher_(*this),
      eager_(connections_, flow_control_, matcher_, cancel_, stager_),
      rendezvous_(runtime, connections_, flow_control_, matcher_, cancel_, stager_),
      self_protocol_(self_, connections_, matcher_, wakeup_event_),
      cancel_(self_, connections_, flow_control_, matcher_, eager_, rendezvous_) {}

Vci::~Vci() = default;

void Vci::cancel(Request& request) {
  const std::scoped_lock lock(*this);
  if (request.kind == Request::Kind::send) {
    cancel_.cancel_send(request);
  } else if (request.kind == Request::Kind::receive) {
    cancel_.cancel_receive(request);
  }
  wakeup_event_.notify_waiters();
}

void Vci::set_nic_policy(Context base_context, const transport::NicPolicy& policy) {
  const std::scoped_lock lock(*this);
  rendezvous_.set_nic_policy(base_context, policy);
}

bool Vci::try_close_connection(Proc peer) {
  const std::scoped_lock lock(*this);
  if (poll_protocols()) wakeup_event_.notify_waiters();
  if (connections_.get_shm_endpoint().has_fifo_packet()) return false;
  Connection* connection = connections_.find_connection(peer);
  if (!connection) return true;
  shm::ShmChannel& channel = connection->channel.get_shm();
  if ((channel.has_incoming_ring() && channel.peek()) || connection->matching.posted_count > 0 ||
      connection->reference_count > 0 || connection->reassembly.receive ||
      connection->has_pending_sends() || cancel_.has_cancellation(peer)) {
    return false;
  }
  flow_control_.remove_connection(*connection);
  connections_.close_connection(*connection);
  return true;
}

bool Vci::is_drained() {
  const std::scoped_lock lock(*this);
  const transport::NetworkEndpoint* network = connections_.find_network_endpoint();
  return !connections_.has_backlog() && !rendezvous_.has_copy_work() && !stager_.has_work() &&
         (!network || network->is_drained());
}

bool Vci::disconnect_peers() {
  const std::scoped_lock lock(*this);
  transport::NetworkEndpoint* network = connections_.find_network_endpoint();
  return (!network || network->disconnect_peers()) && is_drained();
}

bool Vci::has_unfinished_work() {
  const std::scoped_lock lock(*this);
  return !is_drained() || flow_control_.has_blocked_senders();
}

bool Vci::try_prepare_sleep(os::DescriptorRelay& relay) {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock || has_unfinished_work()) return false;
  transport::NetworkEndpoint* network = connections_.find_network_endpoint();
  return !network || network->try_arm_relay(relay);
}

void Vci::add_progress_hook(ProgressHook& hook) {
  const std::scoped_lock lock(*this);
  hooks_.push_back(hook);
}

void Vci::request_endpoint(int vci_index) {
  add_progress_hook(*new EndpointOpener(runtime_, vci_index));
}

bool Vci::progress() {
  was_polled_.store(true, std::memory_order_relaxed);
  poll_count_.store(get_poll_count() + 1, std::memory_order_relaxed);
  return run_progress();
}

bool Vci::progress_asynchronously() {
  was_polled_.store(true, std::memory_order_relaxed);
  return run_progress();
}

bool Vci::try_progress() {
  if (lock_.is_biased_to_this_thread()) return run_progress();
  const os::Nanoseconds now = os::get_monotonic_time();
  if (now < next_foreign_poll_time_.load(std::memory_order_relaxed)) return false;
  const bool made_progress =
      !was_polled_.exchange(false, std::memory_order_relaxed) && run_progress();
  if (!made_progress) {
    next_foreign_poll_time_.store(now + engine_tuning::foreign_poll_interval,
                                  std::memory_order_relaxed);
  }
  return made_progress;
}

// Operations mostly finish in the order of their start, so with many hooks a poll runs only the
// oldest, until none of those has finished for a while. A thread never sleeps without having run
// all.
bool Vci::run_hooks(std::unique_lock<os::BiasedLock>& lock) {
  const bool runs_all = partial_scan_count_ >= partial_scan_limit_ || is_progress_thread ||
                        wakeup_event_.has_waiters();
  // They run outside the lock, and outside the list so that no other thread runs them too.
  IntrusiveList<ProgressHook> waiting;
  IntrusiveList<ProgressHook> unfinished;
  waiting.splice(hooks_);
  lock.unlock();
  bool made_progress = false;
  bool has_finished_hook = false;
  int unfinished_count = 0;
  while (!waiting.empty() && (runs_all || unfinished_count < engine_tuning::hooks_per_poll)) {
    ProgressHook& hook = *waiting.pop_front();
    const bool may_run = !is_progress_thread || hook.can_run_in_background;
    const ProgressHook::Result result = may_run ? hook.advance() : ProgressHook::Result::idle;
    made_progress |= result != ProgressHook::Result::idle;
    if (result == ProgressHook::Result::done) {
      has_finished_hook = true;
      continue;
    }
    unfinished.push_back(hook);
    ++unfinished_count;
  }
  lock.lock();
  if (runs_all) {
    // Hooks that exceed the caches make a full scan slow, and the partial ones must outlast a
    // peer's.
    using engine_tuning::hooks_per_poll;
    const int batch_count = unfinished_count / hooks_per_poll;
    partial_scan_limit_ = batch_count * std::clamp(batch_count / hooks_per_poll, 1, hooks_per_poll);
  }
  partial_scan_count_ = runs_all || has_finished_hook ? 0 : partial_scan_count_ + 1;
  unfinished.splice(waiting);
  unfinished.splice(hooks_);
  hooks_ = unfinished;
  return made_progress;
}

bool Vci::run_progress() {
  std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return false;
  bool made_progress = runtime_.get_failure_state().guard_progress([&] {
    // What a failed peer had sent is received first.
    const bool has_polled_packets = poll_protocols();
    if (applied_epoch_ == failure_epoch.load(std::memory_order_relaxed)) [[likely]]
      return has_polled_packets;
    apply_failures();
    return true;
  });

  if (!hooks_.empty()) made_progress |= run_hooks(lock);
  if (made_progress) wakeup_event_.notify_waiters();
  return made_progress;
}

}  // namespace dunlin
