#include "engine/request/request.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/no_destructor.hpp"

namespace dunlin {
namespace {

constinit std::mutex free_lists_mutex;
constinit NoDestructor<std::vector<Request*>> shared_free_lists;  // lists of `chunk_size` requests
constinit std::uint32_t next_index = Request::first_index;

constinit std::mutex abandoned_mutex;
constinit NoDestructor<std::vector<Request*>> abandoned_requests;
constinit std::size_t sweep_threshold = 0;

}  // namespace

constinit std::array<std::atomic<Request*>, Request::max_request_count / Request::chunk_size>
    Request::chunks_{};

void RequestOperation::cancel(Request& /*request*/) {
  fail(ErrorClass::request, "only sends, receives and generalized requests can be cancelled");
}

Request& Request::create(std::unique_ptr<RequestOperation> operation, Vci& vci,
                         ErrorHandlerOwner owner, bool is_persistent) {
  Request& request = create(Kind::operation, vci, owner);
  request.operation = std::move(operation);
  request.is_persistent = is_persistent;
  if (is_persistent) request.deactivate();
  return request;
}

void Request::create_completed(Vci& vci) {
  completed_ = &create(Kind::send, vci);
  completed_->complete();
}

Request& Request::refill_free_list(FreeList& free_list) {
  const std::scoped_lock lock(free_lists_mutex);
  if (!shared_free_lists->empty()) {
    free_list.head = shared_free_lists->back();
    shared_free_lists->pop_back();
  } else if (next_index < max_request_count) {
    free_list.head = new Request[chunk_size];
    for (std::uint32_t i = 0; i < chunk_size; ++i) {
      free_list.head[i].index_ = next_index + i;
      free_list.head[i].next = i + 1 < chunk_size ? &free_list.head[i + 1] : nullptr;
    }
    chunks_[next_index / chunk_size].store(free_list.head, std::memory_order_release);
    next_index += chunk_size;
  } else {
    fail(ErrorClass::no_mem, "{} requests exist, which is the limit; complete or free some",
         max_request_count);
  }
  free_list.count = chunk_size;
  return *free_list.head;
}

// One thread may create the requests that another releases, so surplus goes to a shared free list.
void Request::donate_free_requests(FreeList& free_list) {
  Request* first = free_list.head;
  Request* last = first;
  for (std::uint32_t i = 1; i < chunk_size; ++i) last = last->next;
  free_list.head = std::exchange(last->next, nullptr);
  free_list.count -= chunk_size;
  const std::scoped_lock lock(free_lists_mutex);
  shared_free_lists->push_back(first);
}

void Request::set_error(Error new_error) {
  if (!error) error = std::make_unique<Error>(std::move(new_error));
}

void Request::release_attachments() {
  operation.reset();
  error.reset();
  is_persistent = false;
  holds_references_ = false;
  retained_type_ = {};
  staging_.reset();
}

void Request::abandon() {
  if (get_state() != State::active) return release();
  std::unique_lock lock(abandoned_mutex);
  abandoned_requests->push_back(this);
  if (abandoned_requests->size() <= sweep_threshold) return;
  lock.unlock();
  sweep_abandoned();
}

bool Request::sweep_abandoned() {
  std::unique_lock lock(abandoned_mutex);
  const auto active_end = std::partition(abandoned_requests->begin(), abandoned_requests->end(),
                                         [](Request* request) { return !request->is_complete(); });
  const std::vector<Request*> completed(active_end, abandoned_requests->end());
  abandoned_requests->erase(active_end, abandoned_requests->end());
  sweep_threshold = 2 * abandoned_requests->size();
  const bool has_active_send =
      std::any_of(abandoned_requests->begin(), abandoned_requests->end(), [](Request* request) {
        return request->kind == Kind::send &&
               !request->is_reactivated.load(std::memory_order_relaxed);
      });
  lock.unlock();
  for (Request* request : completed) request->release();
  return has_active_send;
}

}  // namespace dunlin
