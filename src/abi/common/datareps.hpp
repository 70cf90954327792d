// Wraps the callbacks of a user-defined data representation.
#pragma once

#include <limits>

#include "abi/common/handles.hpp"
#include "comm/callback_handle.hpp"
#include "io/representation.hpp"

namespace dunlin::abi {

template <class Length>
using ConversionFunction = int (*)(void*, MPI_Datatype, Length, void*, MPI_Offset, void*);

template <class Length>
DatarepFunctions::Convert wrap_conversion_function(ConversionFunction<Length> function,
                                                   void* extra_state) {
  if (!function) return {};
  return
      [=](void* user_buffer, const Datatype& type, Count count, void* file_buffer, Count position) {
        const CallbackHandle temporary_handle(type);
        return function(user_buffer, Handles<Datatype>::from_index(type.get_index()),
                        static_cast<Length>(count), file_buffer, position, extra_state);
      };
}

template <class Length>
DatarepFunctions wrap_datarep_functions(ConversionFunction<Length> read,
                                        ConversionFunction<Length> write,
                                        MPI_Datarep_extent_function* extent_function,
                                        void* extra_state) {
  const auto extent = [=](const Datatype& type, Aint& result) {
    MPI_Aint abi_extent = 0;
    const int code =
        extent_function(Handles<Datatype>::from_index(type.get_index()), &abi_extent, extra_state);
    result = abi_extent;
    return code;
  };
  return {wrap_conversion_function(read, extra_state), wrap_conversion_function(write, extra_state),
          extent, std::numeric_limits<Length>::max()};
}

}  // namespace dunlin::abi
