// Coroutines that progress advances. A Task never blocks: it awaits a condition, a message or
// another Task, and `advance` polls that. Whoever makes a condition true from another process or
// thread must signal the waiter's EventCount.
//
// A Task starts when it is first advanced or awaited. Its parameters live in its frame, but what
// they refer to does not: pass values, or references that outlive the Task.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <utility>

#include "base/pool.hpp"

namespace dunlin {

class [[nodiscard]] Task {
 public:
  struct promise_type : Pooled {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { exception = std::current_exception(); }

    bool (*is_ready)(void* awaiter) = nullptr;
    void* awaiter = nullptr;
    std::exception_ptr exception;
  };
  using Handle = std::coroutine_handle<promise_type>;

  // A Task that has nothing to do. A plain function returns it when it has finished inline.
  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs until the next unready await. Returns whether the Task has finished, with or without
  // error.
  bool advance() noexcept {
    if (!handle_ || handle_.done()) return true;
    const promise_type& promise = handle_.promise();
    if (promise.is_ready && !promise.is_ready(promise.awaiter)) return false;
    ++resume_count;
    handle_.resume();
    return handle_.done();
  }
  bool has_failed() const { return handle_ && handle_.promise().exception; }
  void rethrow_if_failed() const {
    if (has_failed()) std::rethrow_exception(handle_.promise().exception);
  }

  // Makes `awaiter.await_ready()`, which must not throw, the condition on which `waiter` resumes.
  template <class Awaiter>
  static void suspend_on(Handle waiter, Awaiter& awaiter) {
    waiter.promise().awaiter = &awaiter;
    waiter.promise().is_ready = [](void* erased_awaiter) {
      return static_cast<Awaiter*>(erased_awaiter)->await_ready();
    };
  }

  bool await_ready() noexcept { return advance(); }
  void await_suspend(Handle waiter) { suspend_on(waiter, *this); }
  void await_resume() const { rethrow_if_failed(); }

  // Counts this thread's resumptions, by which a waiter detects progress.
  static inline constinit thread_local std::uint32_t resume_count = 0;

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// `co_await ConditionAwaiter{[&] { return flag.load(acquire) == round; }}`
template <class Condition>
struct ConditionAwaiter {
  Condition predicate;

  bool await_ready() { return predicate(); }
  void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
  void await_resume() const {}
};
template <class Condition>
ConditionAwaiter(Condition) -> ConditionAwaiter<Condition>;

// Runs two Tasks concurrently, until both have finished or one fails: the other may
// then never finish.
inline Task when_all(Task first, Task second) {
  co_await ConditionAwaiter{[&] {
    const bool is_first_done = first.advance();
    const bool is_second_done = second.advance();
    return (is_first_done && is_second_done) || first.has_failed() || second.has_failed();
  }};
  first.rethrow_if_failed();
  second.rethrow_if_failed();
}

}  // namespace dunlin
