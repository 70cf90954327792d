// Support for the generated shims: wrappers, each named after its C function, for the calls whose
// callbacks or attribute values differ in Fortran.
#pragma once

#include "abi/fortran/arguments.hpp"

namespace dunlin::fortran {

template <class Value>
constexpr int is_integer = std::is_same_v<Value, int>;

// Each attribute wrapper calls the C function and then `apply_fortran_semantics`; see
// api/fortran.api. `Value` is MPI_Aint, or int for the MPI-1 calls.
template <auto create, auto apply_fortran_semantics, class Value = MPI_Aint>
int create_keyval(auto* copy_function, auto* delete_function, int* keyval, void* state) {
  const int code = create(copy_function, delete_function, keyval, state);
  if (code != MPI_SUCCESS) return code;
  return apply_fortran_semantics(*keyval, reinterpret_cast<void*>(copy_function),
                                 reinterpret_cast<void*>(delete_function),
                                 *static_cast<Value*>(state), is_integer<Value>);
}

template <auto set, auto apply_fortran_semantics, class Value = MPI_Aint>
int set_attr(auto object, int keyval, void* value) {
  const MPI_Aint number = *static_cast<Value*>(value);
  const int code = set(object, convert_keyval(keyval), reinterpret_cast<void*>(number));
  return code == MPI_SUCCESS ? apply_fortran_semantics(object, keyval, number, is_integer<Value>)
                             : code;
}

template <auto get, auto apply_fortran_semantics, class Value = MPI_Aint>
int get_attr(auto object, int keyval, void* value, int* flag) {
  MPI_Aint found = 0;
  int code = get(object, convert_keyval(keyval), &found, flag);
  if (code != MPI_SUCCESS || !*flag) return code;
  int is_stored = 0;  // stays 0 if a profiling tool supplied the value
  code = apply_fortran_semantics(object, convert_keyval(keyval), &found, &is_stored);
  *static_cast<Value*>(value) = static_cast<Value>(found);
  return code;
}

#define DUNLIN_WRAPPER(name, wrapper, function, ...)                        \
  int name(auto... arguments) {                                             \
    return wrapper<DUNLIN_C_FUNCTION(function), __VA_ARGS__>(arguments...); \
  }
DUNLIN_WRAPPER(keyval_create, create_keyval, MPI_Keyval_create, PMPIX_Fortran_comm_keyval, int)
DUNLIN_WRAPPER(attr_put, set_attr, MPI_Attr_put, PMPIX_Fortran_comm_set_attr, int)
DUNLIN_WRAPPER(attr_get, get_attr, MPI_Attr_get, PMPIX_Fortran_comm_get_attr, int)
DUNLIN_WRAPPER(comm_create_keyval, create_keyval, MPI_Comm_create_keyval, PMPIX_Fortran_comm_keyval)
DUNLIN_WRAPPER(comm_set_attr, set_attr, MPI_Comm_set_attr, PMPIX_Fortran_comm_set_attr)
DUNLIN_WRAPPER(comm_get_attr, get_attr, MPI_Comm_get_attr, PMPIX_Fortran_comm_get_attr)
DUNLIN_WRAPPER(type_create_keyval, create_keyval, MPI_Type_create_keyval, PMPIX_Fortran_type_keyval)
DUNLIN_WRAPPER(type_set_attr, set_attr, MPI_Type_set_attr, PMPIX_Fortran_type_set_attr)
DUNLIN_WRAPPER(type_get_attr, get_attr, MPI_Type_get_attr, PMPIX_Fortran_type_get_attr)
DUNLIN_WRAPPER(win_create_keyval, create_keyval, MPI_Win_create_keyval, PMPIX_Fortran_win_keyval)
DUNLIN_WRAPPER(win_set_attr, set_attr, MPI_Win_set_attr, PMPIX_Fortran_win_set_attr)
DUNLIN_WRAPPER(win_get_attr, get_attr, MPI_Win_get_attr, PMPIX_Fortran_win_get_attr)
#undef DUNLIN_WRAPPER

int grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                   MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* request);

int register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                     MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                     void* state);
int register_datarep_c(const char* name, MPI_Datarep_conversion_function_c* read,
                       MPI_Datarep_conversion_function_c* write,
                       MPI_Datarep_extent_function* extent, void* state);

}  // namespace dunlin::fortran
