#include "api/requests.hpp"

#include <mutex>

#include "comm/fault_tolerance.hpp"
#include "engine/runtime.hpp"

namespace dunlin::api {
namespace {

Request& get_required_request(Request* request) {
  if (!request) fail(ErrorClass::request, "request is MPI_REQUEST_NULL");
  return *request;
}

// Calls `function`, and returns any Error that it throws, attributed to the owner of `request`.
template <class Function>
std::optional<OwnedError> capture_error(const Request& request, Function function) {
  const ErrorHandlerOwner owner = request.owner;
  try {
    function();
  } catch (Error& error) {
    return OwnedError{owner, std::move(error)};
  }
  return std::nullopt;
}

std::optional<Error> find_stall_error(const Request& request) {
  if (request.kind != Request::Kind::receive || request.owner.kind != ErrorHandlerOwner::Kind::comm)
    return std::nullopt;
  const std::scoped_lock lock(*request.vci);
  // A match replaces the wildcard.
  const Comm* comm = is_pending(&request) && request.match_key.peer == any_proc
                         ? Comm::find(request.owner.index)
                         : nullptr;
  std::optional<Error> error = comm ? find_unacknowledged_failure(*comm) : std::nullopt;
  if (error) error->error_class = ErrorClass::proc_failed_pending;
  return error;
}

class GeneralizedOperation final : public RequestOperation {
 public:
  explicit GeneralizedOperation(GrequestFunctions functions) : functions_(std::move(functions)) {}

  void cancel(Request& request) override { functions_.cancel(request.is_complete()); }
  void query_status(Request& request) override { functions_.query(request.status); }
  void retire_request(Request& /*request*/) override { release_reference(); }

  // The program's free function runs once the request is both completed and retired.
  void release_reference() {
    if (is_first_reference_released_.exchange(true, std::memory_order_acq_rel)) functions_.free();
  }

 private:
  GrequestFunctions functions_;
  std::atomic<bool> is_first_reference_released_ = false;
};

}  // namespace

void watch_request(Request& request) { get_runtime().get_async_progress().watch_request(request); }

bool is_stalled(const Request& request) { return find_stall_error(request).has_value(); }

void wait_after_failure(Request& request) {
  // A message that has arrived matches first.
  request.vci->progress();
  wait_until(*request.vci, [&] { return request.is_complete() || is_stalled(request); },
             {&request});
}

bool is_interrupted(const Request* request) {
  if (!request || !request->is_complete()) return request && is_stalled(*request);
  return request->error && is_fault_class(request->error->error_class);
}

void finish_any_request(Request*& request, Status& status, CompletionMode mode) {
  if (auto failure = finish_request(request, status, mode)) throw std::move(*failure);
}

std::optional<OwnedError> finish_request(Request*& request, Status& status, CompletionMode mode) {
  status = {};
  if (is_idle(request)) return std::nullopt;
  if (is_pending(request)) {
    return OwnedError{request->owner, find_stall_error(*request).value_or(Error{
                                          ErrorClass::pending, "the request is still pending"})};
  }
  Request& completed = *request;
  std::optional<OwnedError> failure;
  if (completed.operation) {
    failure = capture_error(completed, [&] { completed.operation->query_status(completed); });
    completed.operation->for_each_buffer_copy([](BufferCopy& copy) { copy.copy_out(); });
  }
  if (completed.error) failure = OwnedError{completed.owner, *completed.error};
  status = completed.status;
  if (mode == CompletionMode::query) return failure;
  if (call_observer) call_observer->record_completion(completed);

  if (completed.is_persistent) {
    completed.error.reset();
    completed.deactivate();
    return failure;
  }
  if (completed.operation) {
    if (auto retire_error =
            capture_error(completed, [&] { completed.operation->retire_request(completed); })) {
      failure = std::move(retire_error);
    }
  }
  std::exchange(request, nullptr)->release();
  return failure;
}

void throw_error_in_status(OwnedError first_error, int index) {
  first_error.error = {ErrorClass::in_status,
                       format_text("request {}: {}", index, first_error.error.message)};
  throw std::move(first_error);
}

void start(Request* request) {
  Request& persistent_request = get_required_request(request);
  auto failure = capture_error(persistent_request, [&] {
    if (!persistent_request.is_persistent) {
      fail(ErrorClass::request, "the request is not persistent");
    }
    if (!is_idle(&persistent_request)) {
      fail(ErrorClass::request, "the request is active; wait for it first");
    }
    persistent_request.operation->for_each_buffer_copy([](BufferCopy& copy) { copy.copy_in(); });
    persistent_request.activate();
    try {
      persistent_request.operation->start(persistent_request);
    } catch (...) {
      persistent_request.deactivate();
      throw;
    }
  });
  if (failure) throw std::move(*failure);
}

void cancel(Request* request) {
  Request& target_request = get_required_request(request);
  if (!target_request.operation) return target_request.vci->cancel(target_request);
  auto failure = capture_error(target_request, [&] {
    if (is_idle(&target_request)) fail(ErrorClass::request, "the request has not been started");
    target_request.operation->cancel(target_request);
  });
  if (failure) throw std::move(*failure);
}

void free_request(Request*& request) {
  Request& target_request = get_required_request(request);
  std::optional<OwnedError> failure;
  if (target_request.operation) {
    failure = capture_error(target_request,
                            [&] { target_request.operation->retire_request(target_request); });
  }
  std::exchange(request, nullptr)->abandon();
  if (failure) throw std::move(*failure);
}

void attach_buffer_copy(Request& request, std::unique_ptr<BufferCopy> copy) {
  if (!request.operation) fail(ErrorClass::intern, "a plain request cannot own a buffer copy");
  copy->next = std::move(request.operation->buffer_copies);
  request.operation->buffer_copies = std::move(copy);
}

Request* start_generalized(GrequestFunctions functions) {
  Request& request = Request::create(std::make_unique<GeneralizedOperation>(std::move(functions)),
                                     get_runtime().get_vci(0), {});
  request.kind = Request::Kind::generalized;
  return &request;
}

void complete_generalized(Request& request) {
  auto* operation = dynamic_cast<GeneralizedOperation*>(request.operation.get());
  if (!operation || !is_pending(&request)) {
    fail(ErrorClass::request, "request is not a generalized request in progress");
  }
  auto failure = capture_error(request, [&] { operation->release_reference(); });
  request.complete();
  get_runtime().wake_waiters();
  if (failure) throw std::move(*failure);
}

}  // namespace dunlin::api
