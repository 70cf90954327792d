#pragma once

#include <new>
#include <optional>

#include "base/error.hpp"
#include "coll/team.hpp"
#include "engine/request/task.hpp"

namespace dunlin::io {

// Makes a collective call fail on all ranks consistently: each rank defers its error, completes its
// communication, and then calls `agree`.
class CollectiveError {
 public:
  bool has_failed() const { return error_.has_value(); }

  // Runs `function` and stores its error, unless an error is already stored.
  template <class Function>
  void try_run(Function function) {
    if (has_failed()) return;
    try {
      function();
    } catch (const Error& error) {
      error_ = error;
    } catch (const std::bad_alloc&) {
      error_ = Error{ErrorClass::no_mem, "out of memory"};
    }
  }

  void throw_local_error() const {
    if (error_) throw Error(*error_);
  }

  // One reduction. Throws on every rank if any has failed, or else if `value`, the argument called
  // `name`, is not the same on all.
  Task agree(coll::Team& team, const char* name = "", std::int64_t value = 0);

 private:
  // Collective. A rank without an error of its own throws that of the lowest failed rank.
  Task throw_on_all_ranks(coll::Team& team) const;

  std::optional<Error> error_;
};

}  // namespace dunlin::io
