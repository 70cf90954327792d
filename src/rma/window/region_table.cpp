#include "rma/window/region_table.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>

namespace dunlin::rma {

constexpr auto relaxed = std::memory_order_relaxed;

struct RegionTable::TreeNode {
  std::atomic<Aint> address;
  std::atomic<Bytes> size;
  std::atomic<SharedOffset> shared;
  std::atomic<Index> low;
  std::atomic<Index> high;
};

namespace {

// A pseudorandom priority: the finalizer of MurmurHash3.
std::uint32_t get_priority(std::uint32_t index) {
  index = (index ^ index >> 16) * 0x85ebca6bU;
  index = (index ^ index >> 13) * 0xc2b2ae35U;
  return index ^ index >> 16;
}

}  // namespace

// Every index stored in an array is within that array, so a reader that races with the writer may
// read stale nodes but never out of bounds.
RegionTable::LookupResult RegionTable::find(shm::SharedSegment& segment, Aint address,
                                            const std::function<void()>& check_owner) const {
  for (;; check_owner(), sched_yield()) {
    LookupResult found{std::nullopt, get_version()};
    if (found.version % 2) continue;
    const auto is_unchanged = [&] {
      std::atomic_thread_fence(std::memory_order_acquire);
      return version_.load(relaxed) == found.version;
    };
    Index index = root_.load(std::memory_order_acquire);
    const auto* nodes = index ? reinterpret_cast<TreeNode*>(segment.resolve(nodes_)) : nullptr;
    while (index && is_unchanged()) {
      const TreeNode& tree_node = nodes[index];
      const RegionEntry entry{{tree_node.address.load(relaxed), tree_node.shared.load(relaxed)},
                              tree_node.size.load(relaxed)};
      if (static_cast<Bytes>(address) - entry.start.address < entry.size) {
        found.entry = entry;
        break;
      }
      index = (address < entry.start.address ? tree_node.low : tree_node.high).load(relaxed);
    }
    if (is_unchanged()) return found;
  }
}

RegionTableWriter::~RegionTableWriter() {
  for (std::byte* array : arrays_) heap_.free(array);
}

void RegionTableWriter::insert(const RegionEntry& entry) {
  const Index index = allocate_node();
  modify_tree([&](Index root) {
    TreeNode& tree_node = nodes_[index];
    tree_node.address.store(entry.start.address, relaxed);
    tree_node.size.store(entry.size, relaxed);
    tree_node.shared.store(entry.start.shared_offset, relaxed);
    tree_node.low.store(0, relaxed);
    tree_node.high.store(0, relaxed);
    const auto [below, above] = split(root, entry.start.address);
    return join(join(below, index), above);
  });
}

void RegionTableWriter::erase(Aint address) {
  Index erased = 0;
  modify_tree([&](Index root) {
    const auto [below, remainder] = split(root, address);
    const auto [match, above] = split(remainder, address + 1);
    erased = match;
    return join(below, above);
  });
  free_indexes_.push_back(erased);
}

RegionTableWriter::Index RegionTableWriter::allocate_node() {
  if (!free_indexes_.empty()) {
    const Index index = free_indexes_.back();
    free_indexes_.pop_back();
    return index;
  }
  if (used_count_ >= capacity_) {
    const Index capacity = std::max<Index>(2 * capacity_, 64);
    std::byte* array = arrays_.emplace_back(heap_.allocate(capacity * sizeof(TreeNode)));
    if (nodes_) std::memcpy(array, nodes_, capacity_ * sizeof(TreeNode));
    nodes_ = reinterpret_cast<TreeNode*>(array);
    capacity_ = capacity;
    table_.nodes_.store(heap_.get_shared_offset(array), std::memory_order_release);
  }
  return used_count_++;
}

// `edit` maps the old root to the new root.
template <class Edit>
void RegionTableWriter::modify_tree(Edit edit) {
  const std::uint64_t version = table_.version_.load(relaxed);
  table_.version_.store(version + 1, relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  table_.root_.store(edit(table_.root_.load(relaxed)), std::memory_order_release);
  table_.version_.store(version + 2, std::memory_order_release);
}

// Returns the subtree of nodes below `address`, and the subtree of the others.
auto RegionTableWriter::split(Index tree, Aint address) -> std::pair<Index, Index> {
  if (!tree) return {};
  TreeNode& root_node = nodes_[tree];
  if (root_node.address.load(relaxed) < address) {
    const auto [below, remainder] = split(root_node.high.load(relaxed), address);
    root_node.high.store(below, relaxed);
    return {tree, remainder};
  }
  const auto [below, remainder] = split(root_node.low.load(relaxed), address);
  root_node.low.store(remainder, relaxed);
  return {below, tree};
}

RegionTableWriter::Index RegionTableWriter::join(Index low, Index high) {
  if (!low || !high) return low | high;
  if (get_priority(low) > get_priority(high)) {
    nodes_[low].high.store(join(nodes_[low].high.load(relaxed), high), relaxed);
    return low;
  }
  nodes_[high].low.store(join(low, nodes_[high].low.load(relaxed)), relaxed);
  return high;
}

}  // namespace dunlin::rma
