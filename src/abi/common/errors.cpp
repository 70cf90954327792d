#include "abi/common/errors.hpp"

#include <unwind.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <system_error>

#include "api/errors.hpp"
#include "base/call_site.hpp"
#include "boot/job.hpp"
#include "comm/comm.hpp"
#include "comm/init.hpp"
#include "io/file.hpp"
#include "rma/win.hpp"

namespace dunlin::abi {
namespace {

// An error handler, and the index of the object that is passed to it.
struct ErrorTarget {
  Ref<Errhandler> handler;
  std::uint32_t object_index = 0;
};

// Returns the first of `comms` whose handler the program has set, or else the initial handler.
ErrorTarget find_first_explicit_handler(std::initializer_list<const Comm*> comms) {
  for (const Comm* comm : comms) {
    if (auto handler = comm ? comm->get_explicit_errhandler() : Ref<Errhandler>()) {
      return {handler, comm->get_index()};
    }
  }
  return {Errhandler::get_initial()};
}

// The target for errors that belong to no object.
ErrorTarget get_default_error_target() {
  if constexpr (!Abi::falls_back_to_world_errhandler) {
    return find_first_explicit_handler({find_object<Comm>(MPI_COMM_SELF)});
  }
  return find_first_explicit_handler(
      {find_object<Comm>(MPI_COMM_SELF), find_object<Comm>(MPI_COMM_WORLD)});
}

template <class T>
ErrorTarget get_error_target(std::uint32_t index) {
  T* object = T::find(index);
  if constexpr (std::is_same_v<T, Errhandler>) {
    return object ? ErrorTarget{*object} : get_default_error_target();
  } else if (object) {
    if constexpr (Abi::falls_back_to_world_errhandler && std::is_same_v<T, Comm>) {
      return find_first_explicit_handler({object, find_object<Comm>(MPI_COMM_WORLD)});
    }
    return {object->get_errhandler(), index};
  } else if constexpr (std::is_same_v<T, File>) {
    return {T::get_default_errhandler()};
  } else {
    return get_default_error_target();
  }
}

ErrorTarget get_error_target(ErrorHandlerOwner owner) {
  switch (owner.kind) {
    case ErrorHandlerOwner::Kind::comm:
      return get_error_target<Comm>(owner.index);
    case ErrorHandlerOwner::Kind::session:
      return get_error_target<Session>(owner.index);
    case ErrorHandlerOwner::Kind::win:
      return get_error_target<Win>(owner.index);
    case ErrorHandlerOwner::Kind::file:
      return get_error_target<File>(owner.index);
    default:
      return get_default_error_target();
  }
}

[[noreturn]] void abort_with_message(const std::string& description, int exit_status) {
  const std::string message = format_text("dunlin: {}\n", description);
  try {
    boot::get_job().abort(exit_status, message, boot::AbortCause::current_call);
  } catch (const Error&) {  // the process could not join its job
    std::fputs(message.c_str(), stderr);
    std::fflush(stdout);
    std::_Exit(exit_status);
  }
}

std::string describe_user_code(int code) {
  try {
    return format_text("error code {}: {}", code, get_error_string(code));
  } catch (const Error&) {
    return format_text("error code {}", code);
  }
}

int invoke_errhandler(const ErrorTarget& target, const Error& error) {
  int code = make_error_code(error);
  if (target.handler->get_id() == ErrhandlerId::null) {
    target.handler->get_function()(target.object_index, code);
  } else if (target.handler->get_id() != ErrhandlerId::errors_return) {
    const ErrorClassInfo& class_info = get_error_class_info(error.error_class);
    const std::string detail = error.user_code ? describe_user_code(code) : class_info.name;
    abort_with_message(format_text("{}: {} ({})", describe_call(), error.message, detail),
                       class_info.value);
  }
  return code;
}

// The statically linked unwinder initializes its tables on its first stack walk. Until then it
// aborts when the program's unwinder propagates an exception into this library's frames.
[[gnu::constructor]] void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

// Rethrows any other exception type, such as one thrown by a user callback.
api::OwnedError translate_current_exception() {
  try {
    throw;
  } catch (const api::OwnedError& error) {
    return error;
  } catch (const Error& error) {
    return {{}, error};
  } catch (const std::bad_alloc&) {
    return {{}, {ErrorClass::no_mem, "out of memory"}};
  } catch (const std::length_error&) {
    return {{}, {ErrorClass::no_mem, "out of memory"}};
  } catch (const std::system_error& error) {  // such as a thread that cannot start
    return {{}, {ErrorClass::other, error.what()}};
  }
}

int raise_error_on(const ErrorTarget& default_target) {
  const api::OwnedError failure = translate_current_exception();
  return invoke_errhandler(failure.owner.kind == ErrorHandlerOwner::Kind::none
                               ? default_target
                               : get_error_target(failure.owner),
                           failure.error);
}

}  // namespace

void check_initialized() {
  if (is_mpi_active()) return;
  fail(ErrorClass::other, "{}",
       is_finalized() ? "called after MPI_Finalize"
                      : "called before MPI_Init, and while no session is open");
}

template <class T>
int raise_error(Handle<T> handle) {
  return raise_error_on(get_error_target<T>(Handles<T>::get_index(handle)));
}

int raise_error() { return raise_error_on(get_default_error_target()); }

int get_tool_error_code() {
  ErrorClass error_class = translate_current_exception().error.error_class;
  if (error_class < ErrorClass::t_cannot_init) {
    error_class = error_class == ErrorClass::no_mem ? ErrorClass::t_memory : ErrorClass::t_invalid;
  }
  return get_error_class_info(error_class).value;
}

template <class T>
void call_errhandler(Handle<T> handle, int code) {
  const ErrorTarget target = get_error_target<T>(Handles<T>::get_index(handle));
  if (target.handler->get_id() == ErrhandlerId::null) {
    target.handler->get_function()(target.object_index, code);
  } else if (code != MPI_SUCCESS) {
    invoke_errhandler(target, {ErrorClass::other, "the program raised an error", code});
  }
}

template int raise_error<Errhandler>(MPI_Errhandler);
template int raise_error<Comm>(MPI_Comm);
template void call_errhandler<Comm>(MPI_Comm, int);
template int raise_error<Session>(MPI_Session);
template void call_errhandler<Session>(MPI_Session, int);
template int raise_error<Win>(MPI_Win);
template void call_errhandler<Win>(MPI_Win, int);
template int raise_error<File>(MPI_File);
template void call_errhandler<File>(MPI_File, int);

}  // namespace dunlin::abi
