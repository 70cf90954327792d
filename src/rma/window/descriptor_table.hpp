#pragma once

#include <optional>
#include <span>
#include <vector>

#include "coll/team.hpp"
#include "engine/request/task.hpp"
#include "rma/window/target.hpp"
#include "transport/shm/segment/heap.hpp"

namespace dunlin::rma {

// One rank's contribution to the exchange.
struct DescriptorRecord {
  WindowDescriptor descriptor;
  SharedOffset node_table = SharedOffset::none;  // if the rank owns one
};

// The descriptors of a window's ranks. Each rank keeps those of its local peers. The others are in
// one table for each node, which its owner writes to shared memory.
class DescriptorTable {
 public:
  // `local_ranks` is ascending, contains `owner`, and must outlive this object. `segment` contains
  // the owner's heap.
  DescriptorTable(int rank_count, std::span<const Rank> local_ranks, Rank owner,
                  shm::SharedSegment& segment);
  DescriptorTable(const DescriptorTable&) = delete;
  DescriptorTable& operator=(const DescriptorTable&) = delete;
  ~DescriptorTable();

  // Returns the record of this process, which is `rank`. The owner allocates the node's table from
  // `heap`, and reports a failure in the record.
  DescriptorRecord make_record(Rank rank, const WindowDescriptor& descriptor, shm::Heap& heap);
  // Stores the records of the ranks from `first_rank` on. Calls must be in ascending order.
  void store_records(Rank first_rank, std::span<const DescriptorRecord> records);

  // For a rank of another node, the owner must have stored all records.
  const WindowDescriptor& get(Rank rank) const;
  // In the order of `local_ranks`.
  std::span<WindowDescriptor> get_local_descriptors() { return local_descriptors_; }
  // The lowest rank whose descriptor has `is_out_of_memory`.
  std::optional<Rank> get_out_of_memory_rank() const { return out_of_memory_rank_; }

 private:
  const int rank_count_;
  const std::span<const Rank> local_ranks_;
  const Rank owner_;
  shm::SharedSegment& segment_;
  std::vector<WindowDescriptor> local_descriptors_;
  SharedOffset node_table_ = SharedOffset::none;
  std::optional<Rank> out_of_memory_rank_;

  // Null except on the owner.
  shm::Heap* heap_ = nullptr;
  WindowDescriptor* owned_table_ = nullptr;
};

// Collective. Stores all ranks' records in `table`, through a buffer of `batch_size` records.
Task exchange_records(coll::Team& team, DescriptorRecord local_record, int batch_size,
                      DescriptorTable& table);

}  // namespace dunlin::rma
