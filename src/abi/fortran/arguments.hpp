// Converts Fortran arguments to C arguments. The classes are temporaries in a shim's call
// expression; those for outputs write back in their destructors.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "abi/fortran/export.hpp"

#include DUNLIN_FORTRAN_CONVENTIONS_HEADER  // abi/fortran/<abi>/conventions.hpp

namespace dunlin::fortran {

// `ierror` is optional in mpi_f08.
inline void store_ierror(int* ierror, int code) {
  if (ierror) *ierror = code;
}

// Converts `count` request indices from 0-based to 1-based, except MPI_UNDEFINED.
void make_indices_one_based(int* indices, int count);

std::vector<MPI_Aint> widen_to_aint(const int* values, int count);

// A temporary C variable for a Fortran variable of another width.
template <class C, class Fortran>
class WidthAdapter {
 public:
  explicit WidthAdapter(Fortran* variable)
      : variable_(variable), value_(C(std::intptr_t{*variable})) {}
  ~WidthAdapter() { *variable_ = static_cast<Fortran>(std::intptr_t(value_)); }
  operator C*() { return &value_; }

 private:
  Fortran* variable_;
  C value_;
};

// A C handle for a Fortran one that the call may change.
template <class Handle>
class HandleAdapter {
 public:
  explicit HandleAdapter(int* variable)
      : variable_(variable), handle_(convert_handle<Handle>(*variable)) {}
  ~HandleAdapter() { *variable_ = get_fortran_value(handle_); }
  operator Handle*() { return &handle_; }

 private:
  int* variable_;
  Handle handle_;
};

// A string length argument, which includes the terminator in C but not in Fortran.
class StringLengthAdapter {
 public:
  explicit StringLengthAdapter(int* length)
      : length_(length), value_(*length > 0 ? *length + 1 : *length) {}
  ~StringLengthAdapter() { *length_ = value_ > 0 ? value_ - 1 : value_; }
  operator int*() { return &value_; }

 private:
  int* length_;
  int value_;
};

// The address of a detached buffer. Only mpi_f08 returns it; otherwise `destination` is null.
class DetachedBufferAdapter {
 public:
  explicit DetachedBufferAdapter(void* destination)
      : destination_(static_cast<void**>(destination)) {}
  ~DetachedBufferAdapter();
  operator void*() { return static_cast<void*>(&address_); }

 private:
  void** destination_;
  void* address_ = nullptr;
};

using Characters = std::span<char>;

std::string trim_trailing_blanks(Characters text);
// Removes leading and trailing blanks.
std::string trim_blanks(Characters text);

// Pads the Fortran string with blanks, or leaves it unchanged if the C function stored nothing.
class OutputString {
 public:
  explicit OutputString(Characters destination);
  ~OutputString();
  operator char*() { return buffer_.data(); }

 private:
  Characters destination_;
  std::string buffer_;
};

bool is_root(int root, int comm);

// The commands and arguments of a spawn. `first` is the array's first string. They are read only
// at the root: elsewhere they may lack the blank string that ends a list.
class StringArray {
 public:
  static StringArray from_argv(Characters first, bool at_root) {
    return from_argvs(first, 1, at_root);
  }
  static StringArray from_argvs(Characters first, int count, bool at_root);
  static StringArray from_commands(Characters first, int count, bool at_root);

  operator char**() { return lists_.empty() ? nullptr : lists_[0]; }
  operator char***() { return lists_.empty() ? nullptr : lists_.data(); }

 private:
  void add_list(std::vector<std::string> strings);

  std::vector<std::vector<std::string>> strings_;
  std::vector<std::vector<char*>> pointers_;
  std::vector<char**> lists_;
};

}  // namespace dunlin::fortran
