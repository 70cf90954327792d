#pragma once

#include "base/error.hpp"
#include "engine/request/request.hpp"

namespace dunlin::api {

// An error for the handler of `owner`, regardless of the call's handle arguments.
struct OwnedError {
  ErrorHandlerOwner owner;
  Error error;
};

// Calls `function`, and routes any Error that it throws to the handler of `owner`.
template <class Function>
auto call_with_error_owner(ErrorHandlerOwner owner, Function function) {
  try {
    return function();
  } catch (Error& error) {
    throw OwnedError{owner, std::move(error)};
  }
}

}  // namespace dunlin::api
