// Starting, completing and freeing requests. `Requests` and `Statuses` are an ABI's views of the
// program's arrays.
#pragma once

#include <optional>

#include "api/arguments.hpp"
#include "api/errors.hpp"
#include "engine/async/async_progress.hpp"
#include "engine/progress/wait.hpp"
#include "engine/request/request.hpp"
#include "tool/call_observer.hpp"

namespace dunlin::api {

// Null and inactive requests have nothing to wait for, and give an empty status.
inline bool is_idle(const Request* request) {
  return !request || request->get_state() == Request::State::inactive;
}
inline bool is_pending(const Request* request) {
  return request && request->get_state() == Request::State::active;
}

// MPI_Request_get_status* only query; MPI_Wait* and MPI_Test* also release completed requests.
enum class CompletionMode { query, release };

// Whether `request` is a pending receive from any source that a failed process could have matched.
// Waits and tests then return an error, and leave it pending.
[[gnu::cold]] bool is_stalled(const Request& request);
// Waits until `request` is complete or stalled.
[[gnu::cold]] void wait_after_failure(Request& request);
// Whether a process failure or a revocation has completed or stalled `request`.
[[gnu::cold]] bool is_interrupted(const Request* request);

// Reads the status and error of a request. Sets `request` to null if released. One that is still
// pending gives an error.
[[nodiscard]] std::optional<OwnedError> finish_request(Request*& request, Status& status,
                                                       CompletionMode mode);

// The same, but it throws the error.
void finish_any_request(Request*& request, Status& status, CompletionMode mode);

// Whether `request` is a successful plain send or receive, which only needs its status copied.
inline bool is_plain(const Request* request, CompletionMode mode) {
  return request && !request->operation && !request->error && mode == CompletionMode::release &&
         !call_observer;
}

[[gnu::always_inline]] inline void finish_request_or_throw(Request*& request, Status& status,
                                                           CompletionMode mode) {
  if (is_plain(request, mode)) [[likely]] {
    status = request->status;
    std::exchange(request, nullptr)->release();
  } else {
    finish_any_request(request, status, mode);
  }
}

// Lets the transfer of a large message advance while the program computes.
void watch_request(Request& request);
inline Request* watch_transfer(Request* request, const ConstBuffer& data) {
  if (data.size() > transport::guaranteed_eager_bytes) [[unlikely]] {
    watch_request(*request);
  }
  return request;
}

inline void wait(Request*& request, Status& status) {
  if (is_pending(request)) {
    WaitScope scope;
    if (!scope.block_on_request(*request)) {
      wait_after_failure(*request);
      return finish_any_request(request, status, CompletionMode::release);
    }
  }
  finish_request_or_throw(request, status, CompletionMode::release);
}

inline void test(Request*& request, int& flag, Status& status, CompletionMode mode) {
  if (is_pending(request)) poll_once(*request->vci, {request});
  flag = !is_pending(request);
  if (flag) return finish_request_or_throw(request, status, mode);
  if (has_any_failure() && is_stalled(*request)) {
    finish_any_request(request, status, mode);
    flag = 1;  // it has completed meanwhile
  }
}

[[noreturn]] void throw_error_in_status(OwnedError first_error, int index);

// Finishes several requests into successive statuses. Their MPI_ERROR fields are written only if a
// request fails.
template <CompletionMode mode, class Requests, class Statuses>
class CompletionBatch {
 public:
  CompletionBatch(const Requests& requests, const Statuses& statuses)
      : requests_(requests), statuses_(statuses) {}

  [[gnu::always_inline]] void add_request(int index, Request* request) {
    if (first_failure_ || !is_plain(request, mode)) [[unlikely]] {
      return add_request_slow(index, request);
    }
    statuses_.set(count_++, request->status);
    if constexpr (mode == CompletionMode::release) requests_.clear(index);
    request->release();
  }

  bool has_interrupted_request() const { return has_interrupted_request_; }

  void finish() {
    if (first_failure_) throw_error_in_status(std::move(*first_failure_), failed_index_);
  }

  // Also takes a pending request.
  [[gnu::noinline]] void add_request_slow(int index, Request* request) {
    Status status;
    const std::optional<OwnedError> failure = finish_request(request, status, mode);
    if constexpr (mode == CompletionMode::release) {
      if (!request) requests_.clear(index);
    }
    has_interrupted_request_ |= failure && is_fault_class(failure->error.error_class);
    if (failure && !first_failure_) {
      for (int previous_index = 0; previous_index < count_; ++previous_index) {
        statuses_.set_error(previous_index, nullptr);
      }
      first_failure_ = failure;
      failed_index_ = index;
    }
    if (first_failure_) statuses_.set_error(count_, failure ? &failure->error : nullptr);
    statuses_.set(count_++, status);
  }

 private:
  const Requests& requests_;
  const Statuses& statuses_;
  int count_ = 0;
  int failed_index_ = 0;
  bool has_interrupted_request_ = false;
  std::optional<OwnedError> first_failure_;
};

// The result of `scan_requests`.
struct RequestScan {
  int first_complete = undefined;
  Request* first_pending = nullptr;  // for WaitCondition::any, only before `first_complete`

  bool is_satisfied() const { return first_complete != undefined || !first_pending; }
};

enum class WaitCondition { any, all };

// Starts at `first_index`, and wraps around.
template <class Requests>
RequestScan scan_requests(const Requests& requests, WaitCondition condition, int first_index) {
  RequestScan scan;
  for (int remaining = requests.size(), i = first_index; remaining > 0; --remaining, ++i) {
    if (i == requests.size()) i = 0;
    Request* request = requests[i];
    if (is_pending(request) &&
        !(has_any_failure() && condition == WaitCondition::any && is_stalled(*request))) {
      if (!scan.first_pending) scan.first_pending = request;
      if (condition == WaitCondition::all) break;
    } else if (condition == WaitCondition::any && !is_idle(request)) {
      scan.first_complete = i;
      break;
    }
  }
  return scan;
}

enum class BlockingMode { wait, test };

// A longer array is not searched from its start each time, nor after each poll.
constexpr int max_short_array_length = 64;

template <class Requests>
RequestScan progress_and_scan(const Requests& requests, WaitCondition condition,
                              BlockingMode blocking_mode, int first_index = 0) {
  RequestScan scan = scan_requests(requests, condition, first_index);
  if (scan.is_satisfied()) return scan;
  Vci& vci = *scan.first_pending->vci;
  const auto scan_again = [&] {
    for (int remaining = requests.size(); remaining > max_short_array_length && vci.progress();) {
      remaining -= max_short_array_length;
    }
    return (scan = scan_requests(requests, condition, first_index)).is_satisfied();
  };
  if (blocking_mode == BlockingMode::test) {
    poll_once(vci, {scan.first_pending});
    scan_again();
  } else {
    WaitScope scope;
    scope.add_request(*scan.first_pending);
    wait_until(vci, scan_again, {scan.first_pending});
  }
  return scan;
}

template <class Requests>
bool has_interrupted_request(const Requests& requests, int first_index) {
  for (int i = first_index; i < requests.size(); ++i) {
    if (is_interrupted(requests[i])) return true;
  }
  return false;
}

// A request may depend on a live process that waits for this one's recovery. So once any request is
// interrupted, the call returns, and the pending ones report MPI_ERR_PENDING.
template <class Requests, class Batch>
[[gnu::cold, gnu::noinline]] void wait_all_after_failure(const Requests& requests, int first_index,
                                                         Batch& batch) {
  constexpr int polls_per_scan = 64;
  bool should_stop = batch.has_interrupted_request();
  for (int i = first_index; i < requests.size(); ++i) {
    Request* request = requests[i];
    if (!should_stop && is_pending(request)) {
      int poll_count = 0;
      wait_until(*request->vci,
                 [&] {
                   const bool is_scan_due = requests.size() <= max_short_array_length ||
                                            ++poll_count % polls_per_scan == 0;
                   return !is_pending(request) ||
                          (should_stop = is_scan_due && has_interrupted_request(requests, i));
                 },
                 {request});
    }
    batch.add_request_slow(i, request);
    should_stop |= batch.has_interrupted_request();
  }
}

template <CompletionMode mode = CompletionMode::release, class Requests, class Statuses>
void wait_all(const Requests& requests, const Statuses& statuses) {
  CompletionBatch<mode, Requests, Statuses> batch(requests, statuses);
  WaitScope scope;
  for (int i = 0; i < requests.size(); ++i) {
    Request* request = requests[i];
    if (is_pending(request) && !scope.block_on_request(*request)) {
      wait_all_after_failure(requests, i, batch);
      break;
    }
    batch.add_request(i, request);
  }
  batch.finish();
}

template <CompletionMode mode, class Requests, class Statuses>
void test_all(const Requests& requests, int& flag, const Statuses& statuses) {
  flag = !progress_and_scan(requests, WaitCondition::all, BlockingMode::test).first_pending;
  if (flag || (has_any_failure() && has_interrupted_request(requests, 0)))
    wait_all<mode>(requests, statuses);
}

template <CompletionMode mode, class Requests>
void complete_any(const Requests& requests, int& index, int& flag, Status& status,
                  BlockingMode blocking_mode) {
  // Requests mostly complete in order, so a loop of calls on a long array takes linear time.
  static constinit thread_local int last_index = 0;
  const bool is_long = requests.size() > max_short_array_length;
  const RequestScan scan =
      progress_and_scan(requests, WaitCondition::any, blocking_mode,
                        is_long && last_index < requests.size() ? last_index : 0);
  index = scan.first_complete;
  flag = scan.is_satisfied();
  if (index == undefined) return;
  if (is_long) last_index = index + 1;
  Request* request = requests[index];
  auto failure = finish_request(request, status, mode);
  if constexpr (mode == CompletionMode::release) {
    if (!request) requests.clear(index);
  }
  if (failure) throw std::move(*failure);
}

template <CompletionMode mode, class Requests, class Statuses>
void complete_some(const Requests& requests, Indices& indices, const Statuses& statuses,
                   BlockingMode blocking_mode) {
  const RequestScan scan = progress_and_scan(requests, WaitCondition::any, blocking_mode);
  indices.count = scan.first_complete == undefined && !scan.first_pending ? undefined : 0;
  if (scan.first_complete == undefined) return;
  CompletionBatch<mode, Requests, Statuses> batch(requests, statuses);
  for (int i = scan.first_complete; i < requests.size(); ++i) {
    Request* request = requests[i];
    if (!request) continue;
    const bool is_complete = request->is_complete();
    if (!is_complete && !(has_any_failure() && is_stalled(*request))) continue;
    indices.values[indices.count++] = i;
    is_complete ? batch.add_request(i, request) : batch.add_request_slow(i, request);
  }
  batch.finish();
}

void start(Request* request);

template <class Requests>
void start_all(const Requests& requests) {
  for (int i = 0; i < requests.size(); ++i) start(requests[i]);
}

void cancel(Request* request);
void free_request(Request*& request);

void attach_buffer_copy(Request& request, std::unique_ptr<BufferCopy> copy);
inline void sync_partition_copies(const Request& request, int first, int last) {
  if (!request.operation) return;
  request.operation->for_each_buffer_copy(
      [=](BufferCopy& copy) { copy.copy_partitions(first, last); });
}

Request* start_generalized(GrequestFunctions functions);
void complete_generalized(Request& request);

}  // namespace dunlin::api
