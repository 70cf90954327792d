#include "device/layout_table.hpp"

#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "datatype/description.hpp"
#include "device/blocking_copy.hpp"
#include "device/context.hpp"

namespace dunlin::device {
namespace {

class TableBuilder {
 public:
  // Returns the offset of the list. Layouts that several nodes share are stored once.
  Bytes add_list(const Layout& layout) {
    const auto [entry, is_new] = list_offsets_.try_emplace(&layout, bytes_.size());
    const Bytes list_offset = entry->second;
    if (!is_new) return list_offset;
    const BlockList& blocks = *layout.block_list;
    const TableList list{blocks.size(), layout.stride, blocks.common_size, blocks.get_node_count()};
    bytes_.resize(list_offset + sizeof list + list.node_count * sizeof(TableNode));
    std::memcpy(&bytes_[list_offset], &list, sizeof list);
    alignment_bits_ |= list.period | list.stride;
    for (Bytes i = 0; i < list.node_count; ++i) {
      const Layout* child = blocks.get_node_layout(i);
      const TableNode node{blocks.packed_offsets[i], blocks.offsets[i],
                           child ? add_list(*child) : 0};
      std::memcpy(&bytes_[list_offset + sizeof list + i * sizeof node], &node, sizeof node);
      alignment_bits_ |= node.packed_offset | node.offset;
    }
    return list_offset;
  }

  ConstBuffer get_bytes() const { return make_byte_buffer(bytes_.data(), bytes_.size()); }
  std::uint8_t get_alignment_bits() const { return alignment_bits_; }

 private:
  std::vector<std::byte> bytes_;
  std::unordered_map<const Layout*, Bytes> list_offsets_;
  std::uint8_t alignment_bits_ = 0;
};

const LayoutTable& get_layout_table(Context& context, const Datatype& type, const Layout& layout) {
  static constinit std::mutex tables_mutex;
  const std::scoped_lock lock(tables_mutex);
  std::shared_ptr<const LayoutTable>& tables = type.get_description().device_tables;
  for (const LayoutTable* table = tables.get(); table; table = table->next.get()) {
    if (table->context == &context) return *table;
  }
  TableBuilder builder;
  builder.add_list(layout);
  PoolBuffer memory = context.device_pool.allocate(builder.get_bytes().size());
  copy_range_and_wait(builder.get_bytes(), 0, memory.get_buffer(), 0, memory.size());
  tables = std::make_shared<LayoutTable>(&context, std::move(memory), builder.get_alignment_bits(),
                                         tables);
  return *tables;
}

}  // namespace

StridedPrefix make_strided_prefix(const ConstBuffer& buffer) {
  if (buffer.type->is_contiguous(buffer.count)) {
    return {{.address = reinterpret_cast<Address>(buffer.data())}, nullptr};
  }
  const LayoutNode& root = buffer.type->get_description().get_repeating_layout();
  View view{.address = reinterpret_cast<Address>(buffer.base) + root.offset};
  const Layout* layout = root.layout.get();
  while (layout && layout->block_list->get_node_count() == 1 &&
         view.level_count < view.levels.size()) {
    const BlockList& blocks = *layout->block_list;
    view.levels[view.level_count++] = {blocks.size(), layout->stride};
    view.alignment_bits |= blocks.size() | layout->stride;
    view.address += blocks.offsets[0];
    layout = blocks.get_node_layout(0);
  }
  return {view, layout};
}

View make_view(Context& context, const ConstBuffer& buffer) {
  auto [view, remainder] = make_strided_prefix(buffer);
  if (remainder) {
    const LayoutTable& table = get_layout_table(context, *buffer.type, *remainder);
    view.table = reinterpret_cast<Address>(table.memory.data());
    view.alignment_bits |= table.alignment_bits;
  }
  return view;
}

}  // namespace dunlin::device
