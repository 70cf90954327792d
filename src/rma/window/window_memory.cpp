// The members of WindowState that allocate, register and map its memory.
#include <algorithm>
#include <bit>

#include "base/checked_arithmetic.hpp"
#include "coll/collectives.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "os/shared_file.hpp"
#include "rma/window/region_lookup.hpp"
#include "rma/window/window_state.hpp"
#include "transport/network.hpp"

namespace dunlin::rma {
namespace {

bool is_in_shared_heap(const WindowDescriptor& descriptor) {
  return descriptor.memory.get_type() == MemoryHandle::Type::shared_heap;
}

}  // namespace

bool WindowState::is_single_allocation() const {
  constexpr std::string_view key = "alloc_shared_noncontig";
  return flavor == WinFlavor::shared && !(hints.get_flag(key) && hints.is_unanimous(key));
}

WindowDescriptor WindowState::make_descriptor(const Win::Memory& local_memory) {
  shm::Heap& heap = get_runtime().get_heap();
  shared_state_.reset(
      reinterpret_cast<SharedWindowState*>(heap.allocate_zeroed(sizeof(SharedWindowState))));
  WindowDescriptor descriptor{
      .memory = describe_window_memory(local_memory.base, local_memory.size),
      .size = static_cast<Bytes>(local_memory.size),
      .disp_unit = local_memory.disp_unit,
      .shared_state = heap.get_shared_offset(shared_state_.get()),
      .is_only_local_rank = local_ranks.size() == 1,
      .supports_membarrier = uses_membarrier};
  if (flavor == WinFlavor::allocate || (flavor == WinFlavor::shared && !is_single_allocation())) {
    allocate_memory(descriptor);
  }
  if (std::ssize(local_ranks) == size || forces_active_messages) return descriptor;

  const std::scoped_lock lock(vci);
  transport::RdmaEndpoint& rdma_engine = vci.get_network_endpoint().get_rdma();
  if (!rdma_engine.get_capabilities().has_rma) return descriptor;
  rdma = &rdma_engine;
  if (is_dynamic() && rdma->get_capabilities().can_register_address_space) {
    registration_ = rdma->register_address_space();
  } else if (descriptor.size && !descriptor.is_out_of_memory &&
             descriptor.memory.get_type() != MemoryHandle::Type::device_memory) {
    registration_ =
        rdma->register_memory(reinterpret_cast<void*>(descriptor.memory.address), descriptor.size);
  }
  descriptor.is_registered = registration_ != nullptr;
  if (registration_) descriptor.key = registration_->get_key();
  return descriptor;
}

// The descriptor reports a failure to the other ranks, so that all fail.
void WindowState::allocate_memory(WindowDescriptor& descriptor) {
  if (descriptor.size == 0) return;
  const auto requested_alignment =
      std::max<std::int64_t>(hints.get_number("mpi_minimum_memory_alignment"), 1);
  try {
    const Bytes alignment =
        std::max(std::bit_ceil(static_cast<Bytes>(requested_alignment)), false_sharing_size);
    shm::UserHeap& heap = get_runtime().get_user_heap();
    memory_.reset(flavor == WinFlavor::shared ? heap.allocate_shared(descriptor.size, alignment)
                                              : heap.allocate(descriptor.size, alignment));
    descriptor.memory = heap.get_memory_handle(memory_.get(), descriptor.size);
  } catch (const Error&) {
    descriptor.is_out_of_memory = true;
  }
}

// A shared window has only the load/store path, so it fails on all ranks if one cannot map it.
// Returns the lowest such rank.
std::optional<Rank> WindowState::map_shared_memory() {
  const WindowDescriptor block = is_single_allocation() ? allocate_block() : WindowDescriptor{};
  if (block.is_out_of_memory) return 0;
  Rank failed_rank = size;
  try {
    if (is_in_shared_heap(block)) divide_block(block);
    for (Rank rank = 0; rank < size && !block_owner; ++rank) {
      const WindowDescriptor& descriptor = get_descriptor(rank);
      if (!is_in_shared_heap(descriptor)) continue;
      find_local_peer(rank)->get_segment().resolve(descriptor.memory.shared_offset);
    }
  } catch (const Error&) {
    failed_rank = comm->get_rank();
  }
  const Buffer word{reinterpret_cast<std::byte*>(&failed_rank), 1,
                    &Datatype::get_named(TypeId::int32)};
  run_task(vci, coll::allreduce(comm->get_team(), word, word, Op::get_named(OpId::min)));
  return failed_rank < size ? std::optional(failed_rank) : std::nullopt;
}

// Rank 0 allocates the memory of all ranks as one block.
WindowDescriptor WindowState::allocate_block() {
  WindowDescriptor block;
  for (const WindowDescriptor& descriptor : descriptors_.get_local_descriptors()) {
    block.size = checked_add(block.size, descriptor.size, "the sum of all sizes", ErrorClass::size);
  }
  if (comm->get_rank() == 0) allocate_memory(block);
  run_task(vci, coll::bcast(comm->get_team(), make_byte_buffer(&block, sizeof block), 0));
  return block;
}

// The addresses are local to this process. No packet carries them, since all memory is mapped.
void WindowState::divide_block(const WindowDescriptor& block) {
  block_owner = find_local_peer(0);
  std::byte* start = block_owner->get_segment().resolve(block.memory.shared_offset);
  MemoryHandle next{reinterpret_cast<Aint>(start), block.memory.shared_offset};
  for (WindowDescriptor& descriptor : descriptors_.get_local_descriptors()) {
    descriptor.memory = next;
    next = next + descriptor.size;
  }
}

// The program may have sent from a local peer's memory, whose owner is about to discard those
// pages. Only this process can make its provider drop the registrations that it has cached for
// them.
void WindowState::invalidate_peer_registrations() const {
  for (const Rank rank : local_ranks) {
    const WindowDescriptor& descriptor = get_descriptor(rank);
    if (rank == comm->get_rank() || descriptor.size == 0 || !is_in_shared_heap(descriptor)) {
      continue;
    }
    shm::LocalPeer* memory_owner = block_owner ? block_owner : find_local_peer(rank);
    if (std::byte* start = memory_owner->try_map(descriptor.memory, descriptor.size)) {
      os::unmap_pages(start, descriptor.size);
    }
  }
}

void WindowState::HeapDeleter::operator()(void* memory) const {
  get_runtime().get_heap().free(memory);
}

void WindowState::UserHeapDeleter::operator()(void* memory) const {
  get_runtime().get_user_heap().free(memory);
}

}  // namespace dunlin::rma
