// How Fortran programs that were built for Open MPI pass constants and handles.
#pragma once

#include "abi/openmpi/fortran_handles.hpp"
#include "abi/openmpi/sentinels.hpp"

#define DUNLIN_C_FUNCTION(name) P##name

namespace dunlin::fortran {

using abi::get_fortran_value;

template <class Handle>
Handle convert_handle(int value) {
  return abi::get_c_handle<Handle>(value);
}

inline void* convert_buffer_address(void* buffer) {
  if (buffer == &mpi_fortran_in_place_) return MPI_IN_PLACE;
  return buffer == &mpi_fortran_bottom_ ? MPI_BOTTOM : buffer;
}

inline MPI_Status* convert_status(const MPI_Status* status) {
  const void* const address = status;
  const bool is_ignored =
      address == &mpi_fortran_status_ignore_ || address == &mpi_fortran_statuses_ignore_;
  return is_ignored ? MPI_STATUS_IGNORE : const_cast<MPI_Status*>(status);
}

inline int* convert_weights(const int* weights) {
  if (weights == &mpi_fortran_unweighted_) return MPI_UNWEIGHTED;
  return weights == &mpi_fortran_weights_empty_ ? MPI_WEIGHTS_EMPTY : const_cast<int*>(weights);
}

inline int* convert_errcodes(int* codes) {
  return codes == &mpi_fortran_errcodes_ignore_ ? MPI_ERRCODES_IGNORE : codes;
}

inline bool is_argv_null(const char* argv) {
  return argv == &mpi_fortran_argv_null_ || argv == &mpi_fortran_argvs_null_;
}

// Open MPI's Fortran interfaces have no such constant.
inline void* get_automatic_buffer_address() { return MPI_BUFFER_AUTOMATIC; }

inline int convert_keyval(int keyval) { return keyval; }

}  // namespace dunlin::fortran
