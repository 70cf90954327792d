// A Fortran callback takes everything by reference, and returns its error code in a last argument.
#include <memory>

#include "abi/fortran/shim.hpp"

namespace dunlin::fortran {
namespace {

struct Callbacks {
  template <class... Functions>
  explicit Callbacks(MPI_Aint* extra_state, Functions*... function_pointers)
      : state(extra_state), functions{reinterpret_cast<void*>(function_pointers)...} {}

  template <class... Arguments>
  static int call(void* self, int function_index, Arguments*... arguments) {
    int code = MPI_SUCCESS;
    void* function = static_cast<Callbacks*>(self)->functions[function_index];
    reinterpret_cast<void (*)(Arguments*..., int*)>(function)(arguments..., &code);
    return code;
  }
  static MPI_Aint* get_extra_state(void* self) { return static_cast<Callbacks*>(self)->state; }

  MPI_Aint* state;
  void* functions[3];
};

template <int function_index, class Count>
int call_conversion_function(void* user_buffer, MPI_Datatype type, Count count, void* file_buffer,
                             MPI_Offset position, void* self) {
  int type_value = get_fortran_value(type);
  return Callbacks::call(self, function_index, user_buffer, &type_value, &count, file_buffer,
                         &position, Callbacks::get_extra_state(self));
}

int call_extent_function(MPI_Datatype type, MPI_Aint* extent, void* self) {
  int type_value = get_fortran_value(type);
  return Callbacks::call(self, 2, &type_value, extent, Callbacks::get_extra_state(self));
}

// A data representation cannot be unregistered, so these allocations are never freed.
template <class Count, class Conversion>
int register_datarep_with(int (*register_function)(const char*, Conversion*, Conversion*,
                                                   MPI_Datarep_extent_function*, void*),
                          const char* name, Conversion* read, Conversion* write,
                          MPI_Datarep_extent_function* extent, void* state) {
  const auto is_provided = [](Conversion* function) {
    return reinterpret_cast<void*>(function) != reinterpret_cast<void*>(mpi_conversion_fn_null_);
  };
  return register_function(
      name, is_provided(read) ? call_conversion_function<0, Count> : nullptr,
      is_provided(write) ? call_conversion_function<1, Count> : nullptr, call_extent_function,
      new Callbacks(new MPI_Aint(*static_cast<MPI_Aint*>(state)), read, write, extent));
}

}  // namespace

// As in MPICH, the callbacks get the program's `state` variable by reference; some modify it.
int grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                   MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* request) {
  return DUNLIN_C_FUNCTION(MPI_Grequest_start)(
      [](void* self, MPI_Status* status) {
        return Callbacks::call(self, 0, Callbacks::get_extra_state(self), status);
      },
      [](void* self) {
        const std::unique_ptr<Callbacks> callbacks(static_cast<Callbacks*>(self));
        return Callbacks::call(self, 1, callbacks->state);
      },
      [](void* self, int complete) {
        return Callbacks::call(self, 2, Callbacks::get_extra_state(self), &complete);
      },
      new Callbacks(static_cast<MPI_Aint*>(state), query, free, cancel), request);
}

int register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                     MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                     void* state) {
  return register_datarep_with<int>(DUNLIN_C_FUNCTION(MPI_Register_datarep), name, read, write,
                                    extent, state);
}

int register_datarep_c(const char* name, MPI_Datarep_conversion_function_c* read,
                       MPI_Datarep_conversion_function_c* write,
                       MPI_Datarep_extent_function* extent, void* state) {
  return register_datarep_with<MPI_Count>(DUNLIN_C_FUNCTION(MPI_Register_datarep_c), name, read,
                                          write, extent, state);
}

}  // namespace dunlin::fortran
