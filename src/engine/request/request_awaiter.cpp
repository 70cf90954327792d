#include "engine/request/request_awaiter.hpp"

#include "engine/progress/wait.hpp"

namespace dunlin {

// A peer may be reading or writing the buffer, so it must stay valid until completion.
void RequestAwaiter::cancel_and_wait() {
  request_->vci->cancel(*request_);
  if (request_->kind == Request::Kind::send || request_->kind == Request::Kind::receive) {
    wait_for_request(*request_);
  }
  request_->abandon();
}

}  // namespace dunlin
