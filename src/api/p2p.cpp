#include "api/p2p.hpp"

#include "comm/fault_tolerance.hpp"
#include "datatype/packed_copy.hpp"
#include "engine/request/request_awaiter.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin::api {
namespace {

// A persistent send or receive: MPI_Start calls `start_function`.
template <class StartFunction>
class PersistentP2p final : public RequestOperation {
 public:
  PersistentP2p(Comm& comm, StartFunction start_function)
      : comm_(comm), start_function_(start_function) {}

  void start(Request& request) override {
    const Buffer data = request.buffer;
    start_function_(request, *comm_);
    watch_transfer(&request, data);
  }
  void cancel(Request& request) override { request.vci->cancel(request); }

 private:
  Ref<Comm> comm_;
  StartFunction start_function_;
};

template <class StartFunction>
Request* create_persistent_request(const ConstBuffer& buffer, Comm& comm,
                                   StartFunction start_function) {
  Request& request =
      Request::create(std::make_unique<PersistentP2p<StartFunction>>(comm, start_function),
                      comm.get_vci(), comm.get_owner(), true);
  request.set_buffer(buffer);
  return &request;
}

Task await_send_and_receive(RequestAwaiter send_awaiter, RequestAwaiter receive_awaiter,
                            Status& status, PackedCopy /*packed_data*/, Ref<Comm> wildcard_comm) {
  co_await send_awaiter;
  std::optional<Error> failure;
  co_await ConditionAwaiter{[&] {
    return receive_awaiter.await_ready() ||
           (has_any_failure() && wildcard_comm &&
            (failure = find_unacknowledged_failure(*wildcard_comm)));
  }};
  if (failure) throw std::move(*failure);
  status = co_await receive_awaiter;
}

Request* start_send_and_receive(const ConstBuffer& data, RankAndTag destination,
                                const Buffer& receive_buffer, RankAndTag source, Comm& comm,
                                PackedCopy packed_data) {
  RequestAwaiter receive_awaiter(*irecv(receive_buffer, source.rank, source.tag, comm));
  RequestAwaiter send_awaiter(*isend(data, destination.rank, destination.tag, comm));
  const auto make_task = [&](Status& status) {
    return await_send_and_receive(std::move(send_awaiter), std::move(receive_awaiter), status,
                                  std::move(packed_data),
                                  Ref<Comm>(source.rank == any_source ? &comm : nullptr));
  };
  return &start_task_with_status(comm.get_vci(), comm.get_owner(), make_task,
                                 select_task_mode(TaskMode::background));
}

bool try_send_immediately(const ConstBuffer& data, RankAndTag destination, Comm& comm) {
  return destination.rank == proc_null ||
         comm.get_vci().try_send(comm.make_envelope(destination.rank, destination.tag), data);
}

// For a probe that has found no message.
[[gnu::cold]] void throw_if_source_failed(Rank source, const Comm& comm) {
  const std::optional<Error> error =
      source == any_source
          ? find_unacknowledged_failure(comm)
          : get_runtime().get_failure_state().find_process_failure(comm.get_peers()[source]);
  // What the source sent before it failed may not have been polled yet.
  if (error && !comm.get_vci().progress()) throw Error(*error);
}

bool try_probe(Rank source, Tag tag, Comm& comm, Status& status, SpinMode spin = SpinMode::never) {
  check_not_revoked(comm);
  const auto found = source == proc_null
                         ? proc_null_status
                         : comm.get_vci().probe(comm.make_match_key(source, tag), spin);
  if (found) status = *found;
  if (!found && has_any_failure()) throw_if_source_failed(source, comm);
  return found.has_value();
}

void poll_for_message(Rank source, Tag tag, Comm& comm) {
  const MatchKey match_key = comm.make_match_key(source, tag);
  poll_once(comm.get_vci(), {.match_key = &match_key});
}

template <class Predicate>
void wait_for_message(Rank source, Tag tag, Comm& comm, Predicate is_found) {
  const MatchKey match_key = comm.make_match_key(source == proc_null ? any_source : source, tag);
  wait_until(comm.get_vci(), is_found, {.match_key = &match_key});
}

Message try_matched_probe(Rank source, Tag tag, Comm& comm, Status& status) {
  check_not_revoked(comm);
  if (source == proc_null) {
    status = proc_null_status;
    return nullptr;
  }
  Request* message = comm.get_vci().match_probe(comm.make_match_key(source, tag), comm.get_owner());
  if (!message && has_any_failure()) throw_if_source_failed(source, comm);
  if (!message) return std::nullopt;
  status = message->status;
  return message;
}

}  // namespace

void throw_if_revoked(const Comm& comm) {
  if (is_context_revoked(comm.get_context())) throw make_revocation_error();
}

void wait_and_release(Request& request, Status& status) {
  Request* handle = &request;
  try {
    wait(handle, status);
  } catch (OwnedError& failure) {
    if (!handle) throw;
    // The program has no handle of a stalled receive, so that cannot stay pending.
    request.vci->cancel(request);
    wait_for_request(request);
    finish_any_request(handle, status, CompletionMode::release);
    failure.error.error_class = ErrorClass::proc_failed;
    if (status.cancelled) throw;
  }
}

Request* make_proc_null_receive(Vci& vci) {
  Request& request = Request::create(Request::Kind::receive, vci);
  request.status = proc_null_status;
  request.complete();
  return &request;
}

void sendrecv(const ConstBuffer& data, RankAndTag destination, const Buffer& receive_buffer,
              RankAndTag source, Comm& comm, Status& status) {
  // For a send to self, posting the receive first saves one of two copies.
  const bool to_self = destination.rank == comm.get_rank() && !comm.is_inter();
  if (!to_self && try_send_immediately(data, destination, comm)) {
    return recv(receive_buffer, source.rank, source.tag, comm, status);
  }
  RequestAwaiter receive_awaiter(*irecv(receive_buffer, source.rank, source.tag, comm));
  send(data, destination.rank, destination.tag, comm);
  wait_and_release(receive_awaiter.release(), status);
}

void sendrecv_replace(const Buffer& buffer, RankAndTag destination, RankAndTag source, Comm& comm,
                      Status& status) {
  if (try_send_immediately(buffer, destination, comm)) {
    return recv(buffer, source.rank, source.tag, comm, status);
  }
  sendrecv(PackedCopy(buffer).get_buffer(), destination, buffer, source, comm, status);
}

Request* isendrecv(const ConstBuffer& data, RankAndTag destination, const Buffer& receive_buffer,
                   RankAndTag source, Comm& comm) {
  return start_send_and_receive(data, destination, receive_buffer, source, comm, {});
}

Request* isendrecv_replace(const Buffer& buffer, RankAndTag destination, RankAndTag source,
                           Comm& comm) {
  PackedCopy copy(buffer);
  const ConstBuffer data = copy.get_buffer();
  return start_send_and_receive(data, destination, buffer, source, comm, std::move(copy));
}

Request* send_init(const ConstBuffer& data, Rank dest, Tag tag, Comm& comm, SendMode mode) {
  return create_persistent_request(data, comm, [=](Request& request, Comm& request_comm) {
    if (dest == proc_null) return request.complete();
    if (call_observer) call_observer->record_send(request_comm, dest, tag, data.size());
    request_comm.get_vci().start_send(request, request_comm.make_envelope(dest, tag), data, mode);
  });
}

Request* recv_init(const Buffer& receive_buffer, Rank source, Tag tag, Comm& comm) {
  return create_persistent_request(receive_buffer, comm, [=](Request& request, Comm& request_comm) {
    if (source != proc_null) {
      if (call_observer)
        call_observer->record_posted_receive(request_comm, source, receive_buffer.size());
      return request_comm.get_vci().start_receive(request, request_comm.make_match_key(source, tag),
                                                  receive_buffer);
    }
    request.status = proc_null_status;
    request.complete();
  });
}

bool iprobe(Rank source, Tag tag, Comm& comm, Status& status) {
  if (try_probe(source, tag, comm, status)) return true;
  poll_for_message(source, tag, comm);
  return try_probe(source, tag, comm, status);
}

void probe(Rank source, Tag tag, Comm& comm, Status& status) {
  if (try_probe(source, tag, comm, status, SpinMode::briefly)) return;
  wait_for_message(source, tag, comm, [&] { return try_probe(source, tag, comm, status); });
}

Message improbe(Rank source, Tag tag, Comm& comm, Status& status) {
  if (const Message message = try_matched_probe(source, tag, comm, status)) return message;
  poll_for_message(source, tag, comm);
  return try_matched_probe(source, tag, comm, status);
}

Message mprobe(Rank source, Tag tag, Comm& comm, Status& status) {
  Message message;
  wait_for_message(source, tag, comm, [&] {
    return (message = try_matched_probe(source, tag, comm, status)).has_value();
  });
  return message;
}

Request* imrecv(const Buffer& receive_buffer, Message& message) {
  if (!message || (*message && (*message)->kind != Request::Kind::message)) {
    fail(ErrorClass::request, "message is not one that a matched probe returned");
  }
  Request* request = *std::exchange(message, std::nullopt);
  if (!request) return make_proc_null_receive(get_runtime().get_vci(0));
  request->vci->receive_matched(*request, receive_buffer);
  return request;
}

}  // namespace dunlin::api
