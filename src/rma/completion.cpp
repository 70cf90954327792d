#include "rma/completion.hpp"

namespace dunlin::rma {
namespace {

// Returns the sequence number whose acknowledgment covers all packets sent. Hold the VCI lock.
std::uint64_t request_ack(Target& target) {
  if (target.last_ack_requested != target.last_sent) {
    Header header = make_header(target, PacketKind::flush);
    header.sequence_number = target.last_ack_requested = target.last_sent;
    send_packet(target, header);
  }
  return target.last_ack_requested;
}

std::uint64_t get_awaited_sequence_number(Target& target, CompletionLevel level) {
  return level == CompletionLevel::target ? request_ack(target) : 0;
}

void wait_for_completion(Target& target, CompletionLevel level, std::uint64_t sequence_number) {
  wait_for_target(target, [&] {
    if (target.local_completion.pending_count || target.last_acked < sequence_number) return false;
    check_completion(target, target.local_completion);
    check_completion(target, target.remote_completion);
    if (target.remote_completion.pending_count) return level == CompletionLevel::origin;
    target.nic_atomics_in_flight = {};
    if (target.last_acked == target.last_sent) {
      target.has_pending_operations.store(false, std::memory_order_release);
    }
    return true;
  });
}

}  // namespace

[[gnu::flatten]] void flush_target(Target& target, CompletionLevel level) {
  std::unique_lock lock(target.window.vci);
  const std::uint64_t sequence_number = get_awaited_sequence_number(target, level);
  if (target.last_acked < sequence_number) target.window.vci.poll_for_reply(target.proc);
  lock.unlock();
  wait_for_completion(target, level, sequence_number);
}

void flush_targets(WindowState& window, CompletionLevel level) {
  std::unique_lock lock(window.vci);
  if (window.pending_targets.empty()) return;
  std::vector<std::pair<Target*, std::uint64_t>> awaited;
  awaited.reserve(window.pending_targets.size());
  for (Target* target : window.pending_targets) {
    awaited.emplace_back(target, get_awaited_sequence_number(*target, level));
  }
  lock.unlock();
  for (const auto& [target, sequence_number] : awaited) {
    wait_for_completion(*target, level, sequence_number);
  }
  lock.lock();
  std::erase_if(window.pending_targets, [](Target* target) {
    target->is_in_pending_list = target->has_pending_operations.load(std::memory_order_relaxed);
    return !target->is_in_pending_list;
  });
}

void drain_targets(WindowState& window) {
  for (Target* target : window.list_targets()) {
    try {
      flush_target(*target, CompletionLevel::target);
    } catch (const Error& error) {
      if (!is_fault_class(error.error_class)) throw;
      wait_until(window.vci, [&] {
        const std::scoped_lock lock(window.vci);
        return target->local_completion.pending_count + target->remote_completion.pending_count ==
               0;
      });
    }
  }
}

void wait_for_acks(Target& target) {
  std::unique_lock lock(target.window.vci);
  const std::uint64_t sequence_number = request_ack(target);
  lock.unlock();
  wait_for_target(target, [&] { return target.last_acked >= sequence_number; });
}

void send_sync_packet(Target& target, const Header& header) {
  send_packet(target, header);
  wait_for_target(target, [&] { return !target.window.vci.is_congested(target.proc); });
}

void check_range_errors(WindowState& window) {
  const std::scoped_lock lock(window.vci);
  if (window.range_error_rank == proc_null) return;
  fail(ErrorClass::rma_range, "rank {} detached memory while an operation on it was in flight",
       std::exchange(window.range_error_rank, proc_null));
}

Request& RequestCompletion::make_request(std::unique_ptr<RequestCompletion> completion) {
  Target& target = completion->target_;
  WindowState& window = target.window;
  const std::scoped_lock lock(window.vci);
  if (completion->pending_count == 0) {
    check_completion(target, *completion);
    return Request::get_completed();
  }
  Request& request = Request::create(Request::Kind::operation, window.vci, window.owner);
  completion->request_ = &request;
  completion.release()->on_complete = complete_request;
  ++target.local_completion.pending_count;
  mark_pending(target);
  ++window.active_request_count;
  start_remote_wakeup_hook(window);
  return request;
}

void RequestCompletion::complete_request(transport::Completion& base_completion) {
  const std::unique_ptr<RequestCompletion> completion(
      static_cast<RequestCompletion*>(&base_completion));
  Target& target = completion->target_;
  --target.local_completion.pending_count;
  --target.window.active_request_count;
  if (completion->status == transport::CompletionStatus::peer_failed) {
    const auto error = get_runtime().get_failure_state().find_process_failure(target.proc);
    if (error) completion->request_->set_error(*error);
  }
  completion->request_->complete();
}

}  // namespace dunlin::rma
