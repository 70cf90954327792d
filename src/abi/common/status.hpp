#pragma once

#include <cstring>

#include "abi/common/scalars.hpp"
#include "engine/request/status.hpp"

namespace dunlin::abi {

// Does not modify MPI_ERROR.
inline void write_status(MPI_Status& destination, const Status& status) {
  destination.MPI_SOURCE = Abi::rank_from_core(status.source);
  destination.MPI_TAG = Abi::tag_from_core(status.tag);
  Abi::write_private_fields(destination, status);
}

inline Status read_status(const MPI_Status& source) {
  Status status{Abi::rank_to_core(source.MPI_SOURCE), Abi::tag_to_core(source.MPI_TAG)};
  Abi::read_private_fields(source, status);
  return status;
}

// Throws if `status` is null or MPI_STATUS_IGNORE.
template <class MaybeConst>
MaybeConst& get_required_status(MaybeConst* status, const char* name) {
  check_not_null(status == MPI_STATUS_IGNORE ? nullptr : status, name);
  return *status;
}

// Converts between the C, Fortran and Fortran 2008 statuses, which have one layout.
inline void copy_status(const void* source, void* destination) {
  static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint) &&
                sizeof(MPI_Status) == sizeof(MPI_F08_status));
  std::memmove(destination, source, sizeof(MPI_Status));
}

// Writes `value` back on exit, also on error: a truncated receive has a status too.
class StatusArgument {
 public:
  StatusArgument(MPI_Status* destination, const char* name) : destination_(destination) {
    if (destination != MPI_STATUS_IGNORE) check_not_null(destination, name);
  }
  StatusArgument(const StatusArgument&) = delete;
  StatusArgument& operator=(const StatusArgument&) = delete;
  ~StatusArgument() {
    if (destination_ != MPI_STATUS_IGNORE) write_status(*destination_, value);
  }

  // For the empty status, the only single status whose MPI_ERROR field the standard defines.
  void clear_error() const {
    if (destination_ != MPI_STATUS_IGNORE) destination_->MPI_ERROR = MPI_SUCCESS;
  }

  Status value;

 private:
  MPI_Status* destination_;
};

}  // namespace dunlin::abi
