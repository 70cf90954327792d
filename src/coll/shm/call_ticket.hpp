#pragma once

#include <utility>

#include "coll/call.hpp"
#include "coll/shm/shm_context.hpp"

namespace dunlin::coll {

// Ends the current call of a context when it is destroyed.
class [[nodiscard]] CallGuard {
 public:
  explicit CallGuard(ShmContext* context = nullptr) : context_(context) {}
  CallGuard(CallGuard&& other) noexcept : context_(std::exchange(other.context_, nullptr)) {}
  ~CallGuard() {
    if (context_) context_->end_call();
  }
  // For a caller that has made another guard.
  void release() { context_ = nullptr; }

 private:
  ShmContext* context_;
};

// A call's position in the queue of a context. `const CallGuard guard = co_await ticket;` waits for
// all earlier calls, and begins this one.
class CallTicket {
 public:
  CallTicket(ShmContext& context, const CollectiveCall& call)
      : context_(&context), call_(call), ticket_(context.get_sequencer().take_ticket()) {}

  // For an algorithm that runs within this call, while the caller holds the guard.
  CallTicket make_nested() const {
    CallTicket nested = *this;
    nested.is_nested_ = true;
    return nested;
  }

  ShmContext& get_context() const { return *context_; }
  const CollectiveCall& get_call() const { return call_; }
  ShmContext::FlagAwaiter wait_for_flag() const { return {*context_, call_}; }
  // Every algorithm that can be nested calls this last.
  void finish_algorithm(Step step_count) const {
    if (is_nested_) context_->finish_nested_algorithm(step_count);
  }

  bool await_ready() const { return is_nested_ || context_->get_sequencer().is_serving(ticket_); }
  void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
  CallGuard await_resume() const {
    if (is_nested_) return CallGuard();
    context_->begin_call(call_.get_team(), call_.get_number(), call_.get_signature(),
                         call_.get_name());
    CallGuard guard(context_);
    call_.get_team().throw_if_failed();  // an earlier call may have left the context inconsistent
    context_->select_copy_methods(call_.get_signature());
    return guard;
  }

 private:
  ShmContext* context_;
  CollectiveCall call_;
  std::uint32_t ticket_;
  bool is_nested_ = false;
};

}  // namespace dunlin::coll
