// Converts (address, count, datatype handle) arguments to the core's buffer types.
#pragma once

#include "abi/common/handles.hpp"
#include "abi/common/scalars.hpp"
#include "api/arguments.hpp"
#include "comm/comm.hpp"
#include "tool/call_observer.hpp"

namespace dunlin::abi {

inline api::BufferArgument make_buffer_argument(const void* base, const char* name, Count count,
                                                MPI_Datatype type) {
  return {base, base == MPI_IN_PLACE, count, find_object<Datatype>(type), name};
}

[[gnu::always_inline]] inline Buffer convert_buffer(const void* base, const char* name, Count count,
                                                    MPI_Datatype type) {
  return make_buffer_argument(base, name, count, type).check();
}

// Checks an RMA target's `count` and `type`, unless they equal the origin's. The target has no
// local address, so `name` serves as a non-null base for the check.
[[gnu::always_inline]] inline Buffer convert_target_buffer(Count count, MPI_Datatype type,
                                                           const ConstBuffer& origin,
                                                           MPI_Datatype origin_type) {
  if (type == origin_type && count == origin.count) [[likely]] {
    return {nullptr, origin.count, origin.type};
  }
  const char* name = "the target";
  return {nullptr, count, api::check_buffer(name, count, find_object<Datatype>(type), name).type};
}

// Reports the size of an RMA operation to the observer. The arguments are not yet checked.
[[gnu::cold, gnu::noinline]] inline void observe_rma_operation(int rank, Count count,
                                                               MPI_Datatype handle) {
  const Datatype* type = find_object<Datatype>(handle);
  if (rank == MPI_PROC_NULL || count < 0 || !type) return;
  call_observer->record_transfer(Traffic::one_sided, static_cast<Bytes>(count) * type->size());
}

// The same for a send, or for a nonblocking receive if `tag` is empty.
[[gnu::cold, gnu::noinline]] inline void observe_message(MPI_Comm comm_handle, int rank,
                                                         Count count, MPI_Datatype type_handle,
                                                         std::optional<Tag> tag = {}) {
  const Comm* comm = find_object<Comm>(comm_handle);
  const Datatype* type = find_object<Datatype>(type_handle);
  if (!comm || count < 0 || !type) return;
  const Bytes size = static_cast<Bytes>(count) * type->size();
  tag ? call_observer->record_send(*comm, rank, *tag, size)
      : call_observer->record_posted_receive(*comm, rank, size);
}

inline const Datatype& get_committed_datatype(MPI_Datatype handle, const char* name) {
  const Datatype& type = get_object<Datatype>(handle, name);
  if (!type.is_committed()) {
    fail(ErrorClass::type, "{} is not committed; call MPI_Type_commit first", name);
  }
  return type;
}

api::TypedBlocksArgument make_typed_blocks_argument(const void* base, const char* name,
                                                    api::CountArray counts,
                                                    api::CountArray displacements,
                                                    const MPI_Datatype* types);

api::PartitionedBuffer convert_partitioned_buffer(const void* base, const char* name,
                                                  int partition_count, Count count,
                                                  MPI_Datatype type);

// A buffer for buffered sends; empty for MPI_BUFFER_AUTOMATIC.
using AttachedBuffer = std::optional<std::span<std::byte>>;
AttachedBuffer convert_attached_buffer(void* base, Count size);

template <class Size>
void store_attached_buffer(void* base, Size* size, AttachedBuffer attached_buffer) {
  *static_cast<void**>(base) = attached_buffer ? attached_buffer->data() : MPI_BUFFER_AUTOMATIC;
  store_count(size, attached_buffer ? static_cast<Count>(attached_buffer->size()) : 0);
}

}  // namespace dunlin::abi
