// Version and ABI queries.
#pragma once

#include <string>

#include "base/error.hpp"
#include "comm/info.hpp"
#include "device/detection.hpp"

namespace dunlin::abi {

std::string get_library_version();
Info::Entries get_abi_properties();

[[noreturn]] inline void throw_no_gpu_stream() {
  fail(ErrorClass::other,
       "the communicator has no GPU stream; Dunlin does not support GPU streams");
}

// The Fortran types are those of gfortran's defaults. A program may confirm them, not change them.
Info::Entries get_fortran_properties();
void check_fortran_properties(const Info& info);
void get_fortran_booleans(int size, void* logical_true, void* logical_false);
void check_fortran_booleans(int size, const void* logical_true, const void* logical_false);

}  // namespace dunlin::abi
