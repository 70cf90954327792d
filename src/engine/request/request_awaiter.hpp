// Point-to-point messages for Tasks:
// `auto incoming = receive_async(...); co_await send_async(...); co_await incoming;`
#pragma once

#include "engine/request/request.hpp"
#include "engine/request/task.hpp"
#include "engine/vci.hpp"

namespace dunlin {

// Owns a started request, to be awaited once. Awaiting returns its status or throws its error.
class [[nodiscard]] RequestAwaiter {
 public:
  RequestAwaiter() = default;
  explicit RequestAwaiter(Request& request) : request_(&request) {}
  RequestAwaiter(RequestAwaiter&& other) noexcept
      : request_(std::exchange(other.request_, &Request::get_completed())) {}
  RequestAwaiter& operator=(RequestAwaiter other) noexcept {
    std::swap(request_, other.request_);
    return *this;
  }
  ~RequestAwaiter() { request_->is_complete() ? request_->release() : cancel_and_wait(); }

  // Transfers ownership to the caller.
  Request& release() { return *std::exchange(request_, &Request::get_completed()); }

  bool await_ready() const { return request_->is_complete(); }
  void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
  Status await_resume() const {
    if (request_->error) throw Error(*request_->error);
    return request_->status;
  }

 private:
  // For stack unwinding, which is about to destroy the request's buffer.
  [[gnu::cold]] void cancel_and_wait();

  Request* request_ = &Request::get_completed();
};

inline RequestAwaiter send_async(Vci& vci, const Envelope& envelope, const ConstBuffer& data) {
  return RequestAwaiter(vci.send(envelope, data));
}

inline RequestAwaiter receive_async(Vci& vci, const MatchKey& match_key, const Buffer& buffer) {
  return RequestAwaiter(vci.receive(match_key, buffer));
}

// For a caller that is not a Task: `run_task(vci, await_request(...))`.
inline Task await_request(RequestAwaiter awaiter) { co_await awaiter; }

}  // namespace dunlin
