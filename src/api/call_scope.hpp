#pragma once

#include <cstdint>
#include <optional>

#include "base/call_site.hpp"
#include "tool/call_observer.hpp"

namespace dunlin::api {

// Sets `current_call` for the duration of an entry point. Callbacks may call MPI, so scopes nest.
// Only a nested or observed scope saves the previous value: saving and restoring it always would
// create a data dependency between consecutive calls.
class CallScope {
 public:
  CallScope(const char* name, const void* return_address) {
    if (current_call.return_address || call_observer) [[unlikely]] {
      saved_state_.emplace(SavedCallState{current_call});
    }
    current_call = {name, return_address};
    if (saved_state_ && call_observer) [[unlikely]] {
      saved_state_->enter_time = call_observer->enter_call();
    }
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() {
    if (saved_state_) [[unlikely]] {
      if (saved_state_->enter_time) call_observer->leave_call(saved_state_->enter_time);
      current_call = saved_state_->outer_call;
    } else {
      current_call.return_address = nullptr;
    }
  }

  // The compiler folds this into the constructor's test, so other calls pay nothing for it.
  bool is_observed() const { return saved_state_ && saved_state_->enter_time; }

 private:
  struct SavedCallState {
    CallSite outer_call;
    std::uint64_t enter_time = 0;
  };

  std::optional<SavedCallState> saved_state_;
};

}  // namespace dunlin::api
