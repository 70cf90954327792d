// The ABI of Open MPI 4.1 and 5.0. abi/common/traits.hpp describes the members.
#pragma once

#include <mpi.h>

#include <cstring>

#include "abi/encoding/object_kind.hpp"
#include "abi/openmpi/fortran_handles.hpp"
#include "abi/openmpi/predefined_handles.hpp"
#include "base/types.hpp"
#include "engine/request/status.hpp"

namespace dunlin::abi {

static_assert(min_dynamic_value == IndexTable::first_dynamic_index);

struct OpenMpiAbi {
  static constexpr const char* name = "Open MPI";
  static constexpr int version = -1;
  static constexpr int subversion = -1;
  static constexpr bool pads_all_extents = true;
  static constexpr bool falls_back_to_world_errhandler = true;

  using PredefinedHandles = PredefinedAddressTable;

  template <ObjectKind kind, class Handle>
  static std::uint32_t handle_to_index(Handle handle, const PredefinedHandles& predefined) {
    if constexpr (kind == ObjectKind::keyval) {
      return handle >= int{min_dynamic_value} ? handle : predefined.search_keyval(handle);
    } else {
      const std::uintptr_t value = get_handle_value(handle) - dynamic_handle_base;
      const bool is_dynamic = value >= min_dynamic_value && value < IndexTable::index_limit;
      if (__builtin_expect(is_dynamic, kind == ObjectKind::win)) return value;
      return predefined.get_index(handle);
    }
  }
  template <ObjectKind kind, class Handle>
  static Handle handle_from_index(std::uint32_t index, const PredefinedHandles& predefined) {
    if constexpr (kind == ObjectKind::keyval) {
      return index < min_dynamic_value ? predefined.get_entry(index).keyval
                                       : static_cast<int>(index);
    } else {
      if (index >= min_dynamic_value) return make_dynamic_handle<Handle>(index);
      return static_cast<Handle>(const_cast<void*>(predefined.get_entry(index).address));
    }
  }

  template <class Handle>
  static std::uint32_t request_to_index(Handle handle) {
    return std::min<std::uintptr_t>(
        get_handle_value(handle) - dynamic_handle_base - min_dynamic_value, ~0U);
  }
  template <class Handle>
  static Handle request_from_index(std::uint32_t index) {
    return make_dynamic_handle<Handle>(min_dynamic_value + index);
  }

  template <class Handle>
  static int handle_to_int(Handle handle) {
    return get_fortran_value(handle);
  }
  template <class Handle>
  static Handle handle_from_int(int value) {
    return get_c_handle<Handle>(value);
  }

  // Each conversion swaps two values, so that every int round-trips.
  static constexpr Rank rank_to_core(int rank) {
    return rank == MPI_PROC_NULL ? proc_null : rank == proc_null ? MPI_PROC_NULL : rank;
  }
  static constexpr int rank_from_core(Rank rank) { return rank_to_core(rank); }
  static constexpr Tag tag_to_core(int tag) {
    return tag == MPI_ANY_TAG ? any_tag : tag == any_tag ? MPI_ANY_TAG : tag;
  }
  static constexpr int tag_from_core(Tag tag) { return tag_to_core(tag); }

  // A status in a Fortran array has only the alignment of an int.
  static void write_private_fields(MPI_Status& destination, const Status& status) {
    destination._cancelled = status.cancelled;
    std::memcpy(&destination._ucount, &status.bytes, sizeof status.bytes);
  }
  static void read_private_fields(const MPI_Status& source, Status& status) {
    status.cancelled = source._cancelled != 0;
    std::memcpy(&status.bytes, &source._ucount, sizeof status.bytes);
  }
};

using Abi = OpenMpiAbi;

}  // namespace dunlin::abi
