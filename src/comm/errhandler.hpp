#pragma once

#include <functional>

#include "base/object.hpp"
#include "engine/request/request.hpp"

namespace dunlin {

enum class ErrhandlerId : std::uint32_t { null, errors_are_fatal, errors_abort, errors_return };

class Errhandler : public Object<Errhandler> {
 public:
  // Gets the index of the object that failed (0 for a null handle), and the ABI's error code.
  using Function = std::function<void(std::uint32_t object, int& code)>;

  // The predefined handlers exist from load time on.
  static Errhandler& get_named(ErrhandlerId id) { return *find(static_cast<std::uint32_t>(id)); }
  // The initial handler of MPI_COMM_WORLD and MPI_COMM_SELF. It also applies while they do not
  // exist.
  static Errhandler& get_initial();

  Errhandler(ErrorHandlerOwner::Kind kind, Function function)
      : kind_(kind), function_(std::move(function)) {}
  explicit Errhandler(ErrhandlerId id) : Object(static_cast<std::uint32_t>(id)) {}

  // `null` for a program's own handler.
  ErrhandlerId get_id() const {
    return static_cast<ErrhandlerId>(is_predefined() ? get_index() : 0);
  }
  const Function& get_function() const { return function_; }

  // Throws if the handler was created for another kind of object.
  void check_object_kind(ErrorHandlerOwner::Kind kind) const;

 private:
  ErrorHandlerOwner::Kind kind_ = ErrorHandlerOwner::Kind::none;
  Function function_;
};

// The base of the objects that have an error handler. Any thread may get or set it.
class WithErrhandler {
 public:
  Ref<Errhandler> get_errhandler() const;
  // Null if the program has set no handler on this object or a parent: the initial one applies.
  Ref<Errhandler> get_explicit_errhandler() const;
  void set_errhandler(Errhandler& handler);

 protected:
  WithErrhandler(ErrorHandlerOwner::Kind kind, Ref<Errhandler> handler);

 private:
  Ref<Errhandler> handler_;
  ErrorHandlerOwner::Kind kind_;
};

}  // namespace dunlin
