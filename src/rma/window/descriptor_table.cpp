#include "rma/window/descriptor_table.hpp"

#include <algorithm>
#include <memory>

#include "coll/collectives.hpp"

namespace dunlin::rma {

DescriptorTable::DescriptorTable(int rank_count, std::span<const Rank> local_ranks, Rank owner,
                                 shm::SharedSegment& segment)
    : rank_count_(rank_count), local_ranks_(local_ranks), owner_(owner), segment_(segment) {
  local_descriptors_.reserve(local_ranks.size());
}

DescriptorTable::~DescriptorTable() {
  if (owned_table_) heap_->free(owned_table_);
}

DescriptorRecord DescriptorTable::make_record(Rank rank, const WindowDescriptor& descriptor,
                                              shm::Heap& heap) {
  DescriptorRecord record{descriptor};
  if (rank != owner_ || std::ssize(local_ranks_) == rank_count_) return record;
  try {
    heap_ = &heap;
    owned_table_ =
        reinterpret_cast<WindowDescriptor*>(heap.allocate(rank_count_ * sizeof(WindowDescriptor)));
    record.node_table = heap.get_shared_offset(owned_table_);
  } catch (const Error&) {
    record.descriptor.is_out_of_memory = true;
  }
  return record;
}

void DescriptorTable::store_records(Rank first_rank, std::span<const DescriptorRecord> records) {
  for (Rank rank = first_rank; const DescriptorRecord& record : records) {
    const std::size_t local_index = local_descriptors_.size();
    if (local_index < local_ranks_.size() && local_ranks_[local_index] == rank) {
      local_descriptors_.push_back(record.descriptor);
    }
    if (rank == owner_) node_table_ = record.node_table;
    if (record.descriptor.is_out_of_memory && !out_of_memory_rank_) out_of_memory_rank_ = rank;
    if (owned_table_) std::construct_at(owned_table_ + rank, record.descriptor);
    ++rank;
  }
}

const WindowDescriptor& DescriptorTable::get(Rank rank) const {
  const auto local = std::ranges::lower_bound(local_ranks_, rank);
  if (local != local_ranks_.end() && *local == rank) {
    return local_descriptors_[local - local_ranks_.begin()];
  }
  return reinterpret_cast<const WindowDescriptor*>(segment_.resolve(node_table_))[rank];
}

// An allgather needs a buffer for all ranks. So a larger team exchanges each batch by a bitwise OR,
// to which the ranks outside the batch contribute zeros.
Task exchange_records(coll::Team& team, DescriptorRecord local_record, int batch_size,
                      DescriptorTable& table) {
  std::vector<DescriptorRecord> records(std::min(team.size(), batch_size));
  if (team.size() <= batch_size) {
    co_await coll::allgather(team, make_byte_buffer(&local_record, sizeof local_record),
                             make_byte_buffer(records.data(), sizeof local_record));
    table.store_records(0, records);
    co_return;
  }
  for (Rank first_rank = 0; first_rank < team.size(); first_rank += batch_size) {
    const std::span batch =
        std::span(records).first(std::min(batch_size, team.size() - first_rank));
    std::ranges::fill(std::as_writable_bytes(batch), std::byte{0});
    if (const int index = team.get_rank() - first_rank; index >= 0 && index < batch_size) {
      batch[index] = local_record;
    }
    const Buffer buffer = make_byte_buffer(batch.data(), batch.size_bytes());
    co_await coll::allreduce(team, buffer, buffer, Op::get_named(OpId::bor));
    table.store_records(first_rank, batch);
  }
}

}  // namespace dunlin::rma
