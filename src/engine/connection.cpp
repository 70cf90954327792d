#include "engine/connection.hpp"

namespace dunlin {

Request& get_active_request(const Connection& connection, std::uint64_t id, Request::Kind kind) {
  using enum Request::SendState;
  Request* request = Request::find(id);
  if (!request || request->get_state() != Request::State::active || request->kind != kind ||
      request->match_key.peer != connection.peer ||
      (request->send_state < awaiting_ack && request->send_state != zcopy_in_flight)) {
    fail(ErrorClass::intern,
         "protocol error: packet from process {} names request {}, which does not wait for it",
         to_index(connection.peer), id);
  }
  return *request;
}

void fail_request(const Connection& connection, Request& request) {
  request.set_error(*connection.failure);
  request.send_state = Request::SendState::failed;
  request.complete();
}

}  // namespace dunlin
