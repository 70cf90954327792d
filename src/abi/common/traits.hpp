// Selects the traits class `Abi`. abi/common is compiled once for each ABI, and depends on the ABI
// only through that class and the standard's names in mpi.h.
#pragma once

#include <mpi.h>

#include <concepts>
#include <cstdint>

#include "abi/encoding/object_kind.hpp"
#include "engine/request/status.hpp"

#include DUNLIN_ABI_TRAITS_HEADER  // abi/<name>/traits.hpp

namespace dunlin::abi {

template <class T>
concept AbiTraits =
    requires(MPI_Comm comm, MPI_Request request, MPI_Status& abi_status, Status& status,
             std::uint32_t index, int value, const T::PredefinedHandles& predefined) {
      // For MPI_Get_library_version and MPI_Abi_get_version.
      { T::name } -> std::convertible_to<const char*>;
      { T::version } -> std::convertible_to<int>;
      { T::subversion } -> std::convertible_to<int>;

      // Whether hvector and hindexed extents are padded to their alignment, like a struct's.
      { T::pads_all_extents } -> std::convertible_to<bool>;
      // Whether MPI_COMM_WORLD's handler serves a communicator whose handler was never set,
      // including MPI_COMM_SELF for errors that belong to no object.
      { T::falls_back_to_world_errhandler } -> std::convertible_to<bool>;

      // Handles of any kind, to and from the core's object indices. An invalid or null handle
      // gives an index that has no object. The generator initializes `predefined` with the
      // {value, object id} pairs of api/constants.txt.
      {
        T::template handle_to_index<ObjectKind::comm>(comm, predefined)
      } -> std::same_as<std::uint32_t>;
      {
        T::template handle_from_index<ObjectKind::comm, MPI_Comm>(index, predefined)
      } -> std::same_as<MPI_Comm>;
      // The same for MPI_Request and MPI_Message, which have no predefined objects.
      { T::request_to_index(request) } -> std::same_as<std::uint32_t>;
      { T::template request_from_index<MPI_Request>(index) } -> std::same_as<MPI_Request>;
      // For MPI_*_c2f, _f2c, _toint and _fromint.
      { T::handle_to_int(comm) } -> std::same_as<int>;
      { T::template handle_from_int<MPI_Comm>(value) } -> std::same_as<MPI_Comm>;

      // Each pair must round-trip every int, because MPI_Status_set_source and _set_tag take any.
      { T::rank_to_core(value) } -> std::same_as<Rank>;
      { T::rank_from_core(status.source) } -> std::same_as<int>;
      { T::tag_to_core(value) } -> std::same_as<Tag>;
      { T::tag_from_core(status.tag) } -> std::same_as<int>;

      // These convert `status.bytes` and `status.cancelled`.
      T::write_private_fields(abi_status, status);
      T::read_private_fields(abi_status, status);
    };

constexpr bool is_rank_mapped(int abi_rank, Rank core_rank) {
  return Abi::rank_to_core(abi_rank) == core_rank && Abi::rank_from_core(core_rank) == abi_rank;
}

static_assert(AbiTraits<Abi>);
static_assert(is_rank_mapped(MPI_PROC_NULL, proc_null) && is_rank_mapped(MPI_ROOT, root_self) &&
              is_rank_mapped(MPI_ANY_SOURCE, any_source));
static_assert(Abi::tag_to_core(MPI_ANY_TAG) == any_tag &&
              Abi::tag_from_core(any_tag) == MPI_ANY_TAG);
static_assert(MPI_UNDEFINED == undefined);

}  // namespace dunlin::abi
