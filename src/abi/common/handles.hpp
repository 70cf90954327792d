// Converts between handles and the core's objects, through the objects' indices.
#pragma once

#include <cstdint>
#include <type_traits>

#include "abi/common/traits.hpp"
#include "base/error.hpp"
#include "base/object.hpp"

namespace dunlin {
class Comm;
class Datatype;
class Errhandler;
class File;
class Group;
class Info;
class Keyval;
class Op;
class Session;
class Win;
}  // namespace dunlin

namespace dunlin::abi {

// How error messages report an invalid handle.
struct HandleDescription {
  ErrorClass error_class;
  const char* noun;
};

template <class T>
struct HandleTraits;

// NOLINTNEXTLINE(bugprone-macro-parentheses): null handles are not constant expressions
#define DUNLIN_HANDLE(T, null_handle, object_kind, error, noun)              \
  template <>                                                                \
  struct HandleTraits<T> {                                                   \
    static auto get_null() { return null_handle; }                           \
    static constexpr ObjectKind kind = ObjectKind::object_kind;              \
    static constexpr HandleDescription description{ErrorClass::error, noun}; \
  }
DUNLIN_HANDLE(Comm, MPI_COMM_NULL, comm, comm, "communicator");
DUNLIN_HANDLE(Group, MPI_GROUP_NULL, group, group, "group");
DUNLIN_HANDLE(Datatype, MPI_DATATYPE_NULL, datatype, type, "datatype");
DUNLIN_HANDLE(File, MPI_FILE_NULL, file, file, "file");
DUNLIN_HANDLE(Errhandler, MPI_ERRHANDLER_NULL, errhandler, errhandler, "error handler");
DUNLIN_HANDLE(Op, MPI_OP_NULL, op, op, "operation");
DUNLIN_HANDLE(Info, MPI_INFO_NULL, info, info, "info object");
DUNLIN_HANDLE(Win, MPI_WIN_NULL, win, win, "window");
DUNLIN_HANDLE(Keyval, MPI_KEYVAL_INVALID, keyval, keyval, "attribute key");
DUNLIN_HANDLE(Session, MPI_SESSION_NULL, session, session, "session");
#undef DUNLIN_HANDLE

template <class T>
struct Handles : HandleTraits<T> {
  using Type = decltype(HandleTraits<T>::get_null());
  // Generated from api/constants.txt.
  [[gnu::visibility("hidden")]] static const Abi::PredefinedHandles predefined;

  static std::uint32_t get_index(Type handle) {
    return Abi::handle_to_index<HandleTraits<T>::kind>(handle, predefined);
  }
  static Type from_index(std::uint32_t index) {
    return Abi::handle_from_index<HandleTraits<T>::kind, Type>(index, predefined);
  }
};

template <class T>
using Handle = typename Handles<T>::Type;

[[noreturn, gnu::cold]] void throw_invalid_handle(const HandleDescription& description,
                                                  std::uintptr_t value, bool is_null,
                                                  const char* name);

// Forced inline: the linker may otherwise keep a copy that was compiled for a cold path.
template <class T>
[[gnu::always_inline]] inline T* find_object(Handle<T> handle) {
  return T::find(Handles<T>::get_index(handle));
}

template <class T>
[[gnu::always_inline]] inline T& get_object(Handle<T> handle, const char* name) {
  T* found = find_object<T>(handle);
  if (!found) {
    throw_invalid_handle(Handles<T>::description, get_handle_value(handle),
                         handle == Handles<T>::get_null(), name);
  }
  return *found;
}

template <class T>
T* get_object_or_null(Handle<T> handle, const char* name) {
  return handle == Handles<T>::get_null() ? nullptr : &get_object<T>(handle, name);
}

template <class T>
T& get_object_to_free(Handle<T> handle, const char* name) {
  T& found = get_object<T>(handle, name);
  // MPI calls can return predefined groups and error handlers, so programs free them.
  constexpr bool is_freeable_when_predefined =
      std::is_same_v<T, Group> || std::is_same_v<T, Errhandler>;
  if (found.is_predefined() && !is_freeable_when_predefined) {
    fail(Handles<T>::description.error_class, "{} is a predefined {}, which cannot be freed", name,
         Handles<T>::description.noun);
  }
  return found;
}

// Returns a new user reference to `object`, or the null handle if `object` is null.
template <class T>
Handle<T> create_handle(const T* object) {
  if (!object) return Handles<T>::get_null();
  object->add_handle();
  return Handles<T>::from_index(object->get_index());
}

}  // namespace dunlin::abi
