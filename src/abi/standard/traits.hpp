// The MPI standard ABI. abi/common/traits.hpp describes the members.
#pragma once

#include <mpi.h>

#include "abi/encoding/packed_status.hpp"
#include "abi/encoding/tagged_handles.hpp"
#include "base/types.hpp"

namespace dunlin::abi {

struct StandardAbi : TaggedHandles<0>, PackedStatus<offsetof(MPI_Status, MPI_internal)> {
  static constexpr const char* name = "standard";
  static constexpr int version = MPI_ABI_VERSION;
  static constexpr int subversion = MPI_ABI_SUBVERSION;
  static constexpr bool pads_all_extents = true;
  static constexpr bool falls_back_to_world_errhandler = false;

  // The core uses this ABI's special ranks and tags.
  static constexpr Rank rank_to_core(int rank) { return rank; }
  static constexpr int rank_from_core(Rank rank) { return rank; }
  static constexpr Tag tag_to_core(int tag) { return tag; }
  static constexpr int tag_from_core(Tag tag) { return tag; }
};

using Abi = StandardAbi;

}  // namespace dunlin::abi
