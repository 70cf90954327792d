// Exporting symbols under gfortran's names.
#pragma once

#include "abi/encoding/assembly.hpp"

#define DUNLIN_EXPORT extern "C" [[gnu::visibility("default")]]

// A procedure of MPI_Sizeof for a type of `bytes`.
#define DUNLIN_SIZEOF(name, bytes)                         \
  DUNLIN_EXPORT void name(void*, int* size, int* ierror) { \
    *size = bytes;                                         \
    dunlin::fortran::store_ierror(ierror, MPI_SUCCESS);    \
  }

DUNLIN_EXPORT void mpi_conversion_fn_null_();  // NOLINT(readability-identifier-naming)
