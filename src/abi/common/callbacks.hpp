// Wraps user callbacks in ABI-independent callables for the core.
#pragma once

#include <limits>

#include "abi/common/error_codes.hpp"
#include "abi/common/handles.hpp"
#include "abi/common/status.hpp"
#include "api/arguments.hpp"
#include "comm/attributes.hpp"
#include "comm/callback_handle.hpp"
#include "comm/errhandler.hpp"
#include "datatype/op.hpp"

namespace dunlin::abi {

template <class Length>
UserFunction wrap_user_function(void (*function)(void*, void*, Length*, MPI_Datatype*)) {
  using Function = decltype(function);
  const auto invoke = [](UserFunction::Pointer pointer, const void* in, void* inout, Count count,
                         const Datatype& type) {
    auto length = static_cast<Length>(count);
    MPI_Datatype handle = Handles<Datatype>::from_index(type.get_index());
    const CallbackHandle temporary_handle(type);
    reinterpret_cast<Function>(pointer)(const_cast<void*>(in), inout, &length, &handle);
  };
  return {invoke, reinterpret_cast<UserFunction::Pointer>(function),
          std::numeric_limits<Length>::max()};
}

template <class T>
Errhandler::Function wrap_errhandler_function(void (*function)(Handle<T>*, int*, ...)) {
  return [function](std::uint32_t object_index, int& code) {
    Handle<T> handle = object_index ? Handles<T>::from_index(object_index) : Handles<T>::get_null();
    function(&handle, &code);
  };
}

inline UserFunction wrap_fortran_user_function(void* function) {
  const auto invoke = [](UserFunction::Pointer pointer, const void* in, void* inout, Count count,
                         const Datatype& type) {
    const CallbackHandle temporary_handle(type);
    reinterpret_cast<void (*)(const void*, void*, int&&, int&&)>(pointer)(
        in, inout, static_cast<int>(count),
        Abi::handle_to_int(Handles<Datatype>::from_index(type.get_index())));
  };
  return {invoke, reinterpret_cast<UserFunction::Pointer>(function)};
}

template <class T>
Errhandler::Function wrap_fortran_errhandler_function(void* function) {
  return [function](std::uint32_t object_index, int& code) {
    const Handle<T> handle =
        object_index ? Handles<T>::from_index(object_index) : Handles<T>::get_null();
    reinterpret_cast<void (*)(int&&, int&)>(function)(Abi::handle_to_int(handle), code);
  };
}

template <class T>
Keyval::CopyCallback wrap_copy_function(int (*function)(Handle<T>, int, void*, void*, void*, int*),
                                        void* extra_state) {
  if (!function) return {};
  // The three MPI_*_DUP_FN have the same value.
  if (reinterpret_cast<void*>(function) == reinterpret_cast<void*>(MPI_COMM_DUP_FN)) {
    return [](std::uint32_t, const Keyval&, Attribute value, AttributeView,
              std::optional<Attribute>& copied) {
      copied = value;
      return MPI_SUCCESS;
    };
  }
  return [=](std::uint32_t object_index, const Keyval& key, Attribute, AttributeView view,
             std::optional<Attribute>& copied) {
    void* value = nullptr;
    int flag = 0;
    const int code =
        function(Handles<T>::from_index(object_index), Handles<Keyval>::from_index(key.get_index()),
                 extra_state, view.c_value, static_cast<void*>(&value), &flag);
    if (flag) copied = Attribute::from_pointer(value);
    return code;
  };
}

template <class T>
Keyval::DeleteCallback wrap_delete_function(int (*function)(Handle<T>, int, void*, void*),
                                            void* extra_state) {
  if (!function) return {};
  return [=](std::uint32_t object_index, const Keyval& key, AttributeView view) {
    return function(Handles<T>::from_index(object_index),
                    Handles<Keyval>::from_index(key.get_index()), view.c_value, extra_state);
  };
}

inline Attribute make_fortran_attribute(Aint value, bool is_integer) {
  return {is_integer ? Attribute::Form::integer : Attribute::Form::address, value};
}

// The callbacks and extra state of a keyval created in Fortran. `is_integer` is set for the MPI-1
// calls, whose attribute values are default integers instead of address-sized ones.
struct FortranKeyval {
  void* copy_function;
  void* delete_function;
  Aint extra_state;
  bool is_integer;
};

template <class T, class Value = Aint>
void set_fortran_callbacks(Keyval& keyval, FortranKeyval fortran_keyval) {
  if (fortran_keyval.is_integer && !std::is_same_v<Value, int>) {
    return set_fortran_callbacks<T, int>(keyval, fortran_keyval);
  }
  using Copy = void (*)(const int&, const int&, Value&&, Value&&, Value&, int&, int&);
  using Delete = void (*)(const int&, const int&, Value&&, Value&&, int&);
  const auto copy_callback = [fortran_keyval](std::uint32_t object_index, const Keyval& key,
                                              Attribute, AttributeView view,
                                              std::optional<Attribute>& copied) {
    Value value = 0;
    int flag = 0;
    int code = MPI_SUCCESS;
    reinterpret_cast<Copy>(fortran_keyval.copy_function)(
        Abi::handle_to_int(Handles<T>::from_index(object_index)),
        Handles<Keyval>::from_index(key.get_index()), Value(fortran_keyval.extra_state),
        Value(view.fortran_value), value, flag, code);
    if (flag) copied = make_fortran_attribute(value, fortran_keyval.is_integer);
    return code;
  };
  const auto delete_callback = [fortran_keyval](std::uint32_t object_index, const Keyval& key,
                                                AttributeView view) {
    int code = MPI_SUCCESS;
    reinterpret_cast<Delete>(fortran_keyval.delete_function)(
        Abi::handle_to_int(Handles<T>::from_index(object_index)),
        Handles<Keyval>::from_index(key.get_index()), Value(view.fortran_value),
        Value(fortran_keyval.extra_state), code);
    return code;
  };
  keyval.set_callbacks(copy_callback, delete_callback);
}

// Converts the value of a predefined attribute to the ABI's constant, where it is one.
AttributeView translate_attribute(const Keyval& key, AttributeView view);

inline void store_attribute(void* destination, const Keyval& key, AttributeView view) {
  *static_cast<void**>(destination) = translate_attribute(key, view).c_value;
}

// Throws an Error that carries `code`, unless it is MPI_SUCCESS. `name` names the callback.
void check_callback_result(int code, const char* name);

api::GrequestFunctions wrap_grequest_functions(MPI_Grequest_query_function* query,
                                               MPI_Grequest_free_function* free,
                                               MPI_Grequest_cancel_function* cancel,
                                               void* extra_state);

}  // namespace dunlin::abi
