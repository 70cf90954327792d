#include "datatype/blocks.hpp"

#include "base/checked_arithmetic.hpp"
#include "datatype/description.hpp"
#include "datatype/traversal.hpp"

namespace dunlin {
namespace {

// The visitor of `traverse_layout` that lists blocks, merging adjacent ones.
class BlockListVisitor {
 public:
  explicit BlockListVisitor(std::span<Block> output) : output_(output) {}

  std::span<Block> get_blocks() const { return output_.first(block_count_); }
  bool is_full() const { return is_full_; }

  void visit_block(Address address, Bytes size) {
    if (is_full_) return;
    if (block_count_ && address == end_) {
      output_[block_count_ - 1].size += size;
    } else if (block_count_ < output_.size()) {
      output_[block_count_++] = {static_cast<Aint>(address), size};
    } else {
      is_full_ = true;
    }
    end_ = address + size;
  }

  void visit_blocks(const BlockList& block_list, Address address, std::size_t first,
                    std::size_t last) {
    for (std::size_t i = first; i < last && !is_full_; ++i) {
      visit_block(address + block_list.offsets[i], block_list.get_node_size(i));
    }
  }

  void visit_repetitions(const Layout& layout, Address address, Bytes count) {
    for (Bytes k = 0; k < count && !is_full_; ++k) {
      visit_blocks(*layout.block_list, address + k * layout.stride, 0,
                   layout.block_list->get_node_count());
    }
  }

 private:
  std::span<Block> output_;
  std::size_t block_count_ = 0;
  Address end_ = 0;
  bool is_full_ = false;
};

// The visitor of `traverse_layout` that builds a new layout from the visited range.
struct SliceVisitor {
  static constexpr bool is_full() { return false; }
  void visit_block(Address address, Bytes size) { builder.add({static_cast<Aint>(address), size}); }
  void visit_blocks(const BlockList& block_list, Address address, std::size_t first,
                    std::size_t last) {
    for (std::size_t i = first; i < last; ++i) {
      visit_block(address + block_list.offsets[i], block_list.get_node_size(i));
    }
  }
  void visit_repetitions(const Layout& layout, Address address, Bytes count) {
    builder.add(
        {static_cast<Aint>(address), count * layout.block_list->size(), layout.shared_from_this()});
  }

  LayoutBuilder builder;
};

}  // namespace

std::span<Block> list_blocks(const Datatype& type, Bytes offset, Bytes size,
                             std::span<Block> blocks) {
  if (size == 0) return {};
  BlockListVisitor visitor(blocks);
  const LayoutNode& root = type.get_description().get_layout(offset + size);
  traverse_layout(root.layout.get(), root.offset, offset, size, visitor);
  return visitor.get_blocks();
}

bool is_ascending(const Datatype& type, Count count) {
  if (type.size() == 0) return true;
  return is_ascending(type.get_description().map.data) &&
         (count <= 1 || type.get_extent() >= type.get_true_extent());
}

Ref<Datatype> slice_type(const Datatype& type, Bytes offset, Bytes size, Aint displacement) {
  SliceVisitor visitor;
  const LayoutNode& root = type.get_description().get_layout(offset + size);
  traverse_layout(root.layout.get(), static_cast<Address>(root.offset) + displacement, offset, size,
                  visitor);
  TypeMap map = Datatype::get_byte_type().get_description().map;
  map.data = visitor.builder.finish();
  map.bounds = compute_bounds(map.data);
  return make_ref<Datatype>(std::move(map), Contents{});
}

Block compute_footprint(const Datatype& type, Count count) {
  if (count == 0 || type.size() == 0) return {0, 0};
  constexpr const char* description = "the span of count elements";
  const Aint last_offset =
      checked_multiply(count - 1, type.get_extent(), description, ErrorClass::count);
  const Aint distance =
      checked_multiply(last_offset, last_offset < 0 ? -1 : 1, description, ErrorClass::count);
  const Aint size = checked_add(type.get_true_extent(), distance, description, ErrorClass::count);
  const Aint low = checked_add(type.get_true_lower_bound(), std::min<Aint>(last_offset, 0),
                               description, ErrorClass::count);
  checked_add(low, size, description, ErrorClass::count);
  return {low, static_cast<Bytes>(size)};
}

}  // namespace dunlin
