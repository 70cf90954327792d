// How Fortran programs that were built for MPICH pass constants and handles. Each ABI has a file of
// this name, with the same functions.
#pragma once

#include <mpi.h>

#include <type_traits>

// The C function that a wrapper calls. Profiling tools for MPICH intercept only C.
#define DUNLIN_C_FUNCTION(name) name

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// The common blocks of mpif.h and of the module mpi.
extern struct Private1 {
  int bottom;
  int in_place;
  MPI_Status status_ignore;
} mpipriv1_;
extern struct Private2 {
  MPI_Status statuses_ignore;
  int errcodes_ignore;
} mpipriv2_;
extern struct PrivateCharacters {
  char argvs_null;
  char argv_null;
} mpiprivc_;
extern int mpifcmb5_;  // MPI_UNWEIGHTED
extern int mpifcmb9_;  // MPI_WEIGHTS_EMPTY
extern int mpifcmba_;  // MPI_BUFFER_AUTOMATIC

// The same blocks in a program whose compiler flags, such as -fno-underscoring, change their names.
#define DUNLIN_SPELLINGS(lower, upper)               \
  [[gnu::weak]] extern decltype(lower##_) lower;     \
  [[gnu::weak]] extern decltype(lower##_) lower##__; \
  [[gnu::weak]] extern decltype(lower##_) upper
DUNLIN_SPELLINGS(mpipriv1, MPIPRIV1);
DUNLIN_SPELLINGS(mpipriv2, MPIPRIV2);
DUNLIN_SPELLINGS(mpiprivc, MPIPRIVC);
DUNLIN_SPELLINGS(mpifcmb5, MPIFCMB5);
DUNLIN_SPELLINGS(mpifcmb9, MPIFCMB9);
DUNLIN_SPELLINGS(mpifcmba, MPIFCMBA);

// The variables of the module mpi_f08.
extern int MPIR_F08_MPI_BOTTOM;
extern int MPIR_F08_MPI_IN_PLACE;
extern MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ;
extern MPI_Status MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
extern int __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
extern int __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
extern int __mpi_f08_link_constants_MOD_mpi_unweighted;
extern int __mpi_f08_link_constants_MOD_mpi_weights_empty;
extern char __mpi_f08_link_constants_MOD_mpi_argv_null;
extern char __mpi_f08_link_constants_MOD_mpi_argvs_null;
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace dunlin::fortran {

// Whether the program has the common blocks under other names than gfortran's default ones.
extern const bool has_renamed_blocks;
void* map_renamed_block_address(const void* address);

// Maps an address inside a renamed common block to the block of the default name.
template <class T>
T* normalize_address(T* address) {
  return has_renamed_blocks ? static_cast<T*>(map_renamed_block_address(address)) : address;
}

inline void* convert_buffer_address(void* argument) {
  void* const buffer = normalize_address(argument);
  if (buffer == &mpipriv1_.in_place || buffer == &MPIR_F08_MPI_IN_PLACE) return MPI_IN_PLACE;
  if (buffer == &mpipriv1_.bottom || buffer == &MPIR_F08_MPI_BOTTOM) return MPI_BOTTOM;
  if (buffer == &mpifcmba_ || buffer == &__mpi_f08_link_constants_MOD_mpi_buffer_automatic) {
    return MPI_BUFFER_AUTOMATIC;
  }
  return buffer;
}

MPI_Status* convert_status(const MPI_Status* status);
int* convert_weights(const int* weights);
int* convert_errcodes(int* codes);
bool is_argv_null(const char* argv);

inline void* get_automatic_buffer_address() {
  return &__mpi_f08_link_constants_MOD_mpi_buffer_automatic;
}

// Only a file handle is not an int.
template <class Handle>
Handle convert_handle(int value) {
  if constexpr (std::is_same_v<Handle, MPI_File>) {
    return PMPI_File_f2c(value);
  } else {
    return value;
  }
}
inline int get_fortran_value(int handle) { return handle; }
inline int get_fortran_value(MPI_File file) { return PMPI_File_c2f(file); }

// Fortran's predefined keys are C's plus one.
inline int convert_keyval(int keyval) {
  return keyval > MPI_TAG_UB && keyval <= MPI_WIN_MODEL + 1 ? (keyval - 1) | 1 : keyval;
}

}  // namespace dunlin::fortran
