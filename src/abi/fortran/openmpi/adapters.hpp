// Conversions that the shims need because Open MPI's C handles are pointers.
#pragma once

#include <memory>
#include <type_traits>

#include "abi/fortran/arguments.hpp"

namespace dunlin::fortran {

// A C array for a Fortran array of handles. Unless `Handle` is const, changes are written back.
template <class Handle>
class HandleArray {
  using Element = std::remove_const_t<Handle>;

 public:
  HandleArray(int* values, int length) : values_(values, std::max(length, 0)) {
    if (values_.size() > small_array_.size()) {
      large_array_.resize(values_.size());
      handles_ = large_array_.data();
    }
    std::ranges::transform(values_, handles_, convert_handle<Element>);
  }
  ~HandleArray() {
    for (std::size_t i = 0; !std::is_const_v<Handle> && i < values_.size(); ++i) {
      if (handles_[i] != convert_handle<Element>(values_[i]))
        values_[i] = get_fortran_value(handles_[i]);
    }
  }
  operator Handle*() { return handles_; }

 private:
  std::span<int> values_;
  std::array<Element, 64> small_array_;
  std::vector<Element> large_array_;
  Element* handles_ = small_array_.data();
};

// The length of an array of datatypes that belongs to `buffer` in an all-to-all on `comm`.
int count_blocks(void* buffer, int comm);

struct NeighborCounts {
  int source_count = 0;
  int destination_count = 0;
};
NeighborCounts count_neighbors(int comm);

inline int op_create(MPI_User_function* function, int commute, MPI_Op* op) {
  return PMPIX_Fortran_op_create(reinterpret_cast<void*>(function), commute, op);
}

#define DUNLIN_ERRHANDLER_WRAPPER(name, kind)                                                \
  int name(auto* function, MPI_Errhandler* errhandler) {                                     \
    return PMPIX_Fortran_##kind##_errhandler(reinterpret_cast<void*>(function), errhandler); \
  }
DUNLIN_ERRHANDLER_WRAPPER(errhandler_create, comm)
DUNLIN_ERRHANDLER_WRAPPER(comm_create_errhandler, comm)
DUNLIN_ERRHANDLER_WRAPPER(file_create_errhandler, file)
DUNLIN_ERRHANDLER_WRAPPER(session_create_errhandler, session)
DUNLIN_ERRHANDLER_WRAPPER(win_create_errhandler, win)
#undef DUNLIN_ERRHANDLER_WRAPPER

}  // namespace dunlin::fortran
