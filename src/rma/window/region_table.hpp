// The attached regions of a rank, which its local peers search without involving it.
//
// It is a treap in the shared heap: search, insertion and removal take O(log n) steps. Only the
// owner writes, one thread at a time. Readers take no lock, and retry if the version has changed.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "transport/shm/segment/heap.hpp"

namespace dunlin::rma {

struct RegionEntry {
  MemoryHandle start;
  Bytes size = 0;
};

// All zero is the empty table.
class RegionTable {
 public:
  struct LookupResult {
    std::optional<RegionEntry> entry;
    std::uint64_t version;  // the result is valid while the table has this version
  };

  // The region that contains `address`.
  // `check_owner` is called before each retry, and throws if the owner has failed.
  LookupResult find(shm::SharedSegment& segment, Aint address,
                    const std::function<void()>& check_owner) const;
  std::uint64_t get_version() const { return version_.load(std::memory_order_acquire); }

 private:
  friend class RegionTableWriter;
  using Index = std::uint32_t;  // 0 is the null index
  struct TreeNode;

  std::atomic<std::uint64_t> version_;  // odd during a change
  std::atomic<SharedOffset> nodes_;
  std::atomic<Index> root_;
};

class RegionTableWriter {
 public:
  RegionTableWriter(RegionTable& table, shm::Heap& heap) : table_(table), heap_(heap) {}
  RegionTableWriter(const RegionTableWriter&) = delete;
  RegionTableWriter& operator=(const RegionTableWriter&) = delete;
  ~RegionTableWriter();

  // The region is not empty, and overlaps no other.
  void insert(const RegionEntry& entry);
  // A region starts at `address`.
  void erase(Aint address);

 private:
  using Index = RegionTable::Index;
  using TreeNode = RegionTable::TreeNode;

  Index allocate_node();
  template <class Edit>
  void modify_tree(Edit edit);
  std::pair<Index, Index> split(Index tree, Aint address);
  Index join(Index low, Index high);

  RegionTable& table_;
  shm::Heap& heap_;
  TreeNode* nodes_ = nullptr;
  Index capacity_ = 0;
  Index used_count_ = 1;
  std::vector<Index> free_indexes_;
  std::vector<std::byte*> arrays_;  // old arrays stay allocated for concurrent readers
};

}  // namespace dunlin::rma
