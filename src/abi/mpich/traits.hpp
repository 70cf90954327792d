// The MPICH ABI. abi/common/traits.hpp describes the members.
#pragma once

#include <mpi.h>

#include "abi/encoding/packed_status.hpp"
#include "abi/encoding/tagged_handles.hpp"
#include "base/types.hpp"

namespace dunlin::abi {

struct MpichAbi : TaggedHandles<1U << 31>, PackedStatus<offsetof(MPI_Status, count_lo)> {
  static constexpr const char* name = "MPICH";
  static constexpr int version = -1;
  static constexpr int subversion = -1;
  static constexpr bool pads_all_extents = false;
  // Before MPI-4.0, errors without an object went to MPI_COMM_WORLD, and many programs built for
  // MPICH set only that handler.
  static constexpr bool falls_back_to_world_errhandler = true;

  // The special ranks and tags are a permutation of the core's, so that every int round-trips.
  static constexpr Rank rank_to_core(int rank) {
    constexpr Rank special_ranks[] = {proc_null, any_source, root_self, -2};
    return rank < 0 && rank >= -4 ? special_ranks[~rank] : rank;
  }
  static constexpr int rank_from_core(Rank rank) {
    constexpr int special_ranks[] = {MPI_ANY_SOURCE, -4, MPI_PROC_NULL, MPI_ROOT};
    return rank < 0 && rank >= -4 ? special_ranks[~rank] : rank;
  }
  static constexpr Tag tag_to_core(int tag) {
    return tag == MPI_ANY_TAG ? any_tag : tag == any_tag ? MPI_ANY_TAG : tag;
  }
  static constexpr int tag_from_core(Tag tag) { return tag_to_core(tag); }
};

using Abi = MpichAbi;

}  // namespace dunlin::abi
