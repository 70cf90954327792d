#include "part/request.hpp"

#include <deque>
#include <mutex>

#include "base/no_destructor.hpp"
#include "engine/runtime.hpp"

namespace dunlin::part {

Request& make_request(std::unique_ptr<RequestOperation> operation, Request::Kind kind, Rank peer,
                      Tag tag, Comm& comm) {
  Request& request = Request::create(std::move(operation), comm.get_vci(), comm.get_owner(), true);
  if (peer == proc_null) return request;
  request.kind = kind;
  request.match_key = comm.make_match_key(peer, tag);
  request.match_key.context += partitioned_context;
  return request;
}

std::optional<Error> find_interruption(const Request& request) {
  if (request.kind == Request::Kind::operation) return std::nullopt;  // with MPI_PROC_NULL
  const FailureState& state = get_runtime().get_failure_state();
  if (std::optional<Error> error = state.find_process_failure(request.match_key.peer)) return error;
  return state.is_revoked(request.match_key.context) ? std::optional(make_revocation_error())
                                                     : std::nullopt;
}

void throw_invalid_partition(int partition, std::size_t partitions) {
  fail(ErrorClass::arg, "partition {} is out of range: the request has {} partitions", partition,
       partitions);
}

// Each call adds one entry and retries three, so the queue does not grow once the peers are done.
void defer_cleanup(std::function<bool()> try_cleanup) {
  static constinit std::mutex mutex;
  static NoDestructor<std::deque<std::function<bool()>>> deferred;
  const std::scoped_lock lock(mutex);
  deferred->push_front(std::move(try_cleanup));
  for (std::size_t attempt_count = std::min<std::size_t>(3, deferred->size()); attempt_count > 0;
       --attempt_count) {
    if (!deferred->front()()) deferred->push_back(std::move(deferred->front()));
    deferred->pop_front();
  }
}

}  // namespace dunlin::part
