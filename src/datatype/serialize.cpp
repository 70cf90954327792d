// A datatype as 64-bit words: its bounds and element type, then its layouts, each after those that
// it refers to, then its root node. A node is an offset, a size and a layout id, or 0.
#include <cstring>
#include <unordered_map>

#include "base/error.hpp"
#include "datatype/blocks.hpp"
#include "datatype/description.hpp"

namespace dunlin {
namespace {

// Traversal is recursive, so the depth of a received layout must be bounded.
constexpr int max_layout_depth = 4096;

class TypeSerializer {
 public:
  std::vector<std::byte> write_type(const Datatype& type) {
    const LayoutNode& data = type.get_description().map.data;
    const std::int64_t element = type.get_element_type() ? type.get_element_type()->get_index() : 0;
    words_ = {type.get_lower_bound(), type.get_extent(), element, 0};
    write_layout(data.layout.get());
    words_[3] = layout_ids_.size();
    write_node(data.offset, data.size, data.layout.get());
    const auto bytes = std::as_bytes(std::span(words_));
    return {bytes.begin(), bytes.end()};
  }

 private:
  void write_node(Aint offset, Bytes size, const Layout* layout) {
    words_.insert(words_.end(), {offset, static_cast<std::int64_t>(size), write_layout(layout)});
  }

  // Writes `layout` unless it is already written, and returns its id.
  std::int64_t write_layout(const Layout* layout) {
    if (!layout) return 0;
    if (const auto cached = layout_ids_.find(layout); cached != layout_ids_.end()) {
      return cached->second;
    }
    const BlockList& block_list = *layout->block_list;
    for (const auto& inner : block_list.layouts) write_layout(inner.get());
    words_.insert(words_.end(),
                  {layout->stride, static_cast<std::int64_t>(block_list.get_node_count())});
    for (std::size_t i = 0; i < block_list.get_node_count(); ++i) {
      write_node(block_list.offsets[i], block_list.get_node_size(i), block_list.get_node_layout(i));
    }
    return layout_ids_.emplace(layout, layout_ids_.size() + 1).first->second;
  }

  std::vector<std::int64_t> words_;
  std::unordered_map<const Layout*, std::int64_t> layout_ids_;
};

class TypeDeserializer {
 public:
  explicit TypeDeserializer(std::span<const std::byte> bytes) : remaining_(bytes) {}

  Ref<Datatype> read_type() {
    const Aint lower_bound = read_word();
    const Aint extent = read_word();
    const auto element = static_cast<TypeId>(read_word_in_range(0, type_id_count - 1));
    for (Count remaining_count = read_word_in_range(0, INT64_MAX); remaining_count > 0;
         --remaining_count)
      read_layout();

    TypeMap map = make_named_type_map(element == TypeId::null ? TypeId::byte : element);
    int depth = 0;
    const Bytes element_size = map.data.size;
    map.data = read_node(0, depth);
    check_well_formed(remaining_.empty() &&
                      (element_size ? map.data.size % element_size : map.data.size) == 0);
    if (element == TypeId::null) map.element = nullptr;
    auto type = make_ref<Datatype>(resize_map(std::move(map), lower_bound, extent), Contents{});
    type->commit();
    return type;
  }

 private:
  struct CachedLayout {
    std::shared_ptr<const Layout> layout;
    int depth = 0;
  };

  static void check_well_formed(bool condition) {
    if (!condition) fail(ErrorClass::type, "a datatype from another process is malformed");
  }

  std::int64_t read_word() {
    std::int64_t value = 0;
    check_well_formed(remaining_.size() >= sizeof value);
    std::memcpy(&value, remaining_.data(), sizeof value);
    remaining_ = remaining_.subspan(sizeof value);
    return value;
  }

  std::int64_t read_word_in_range(std::int64_t min_value, std::int64_t max_value) {
    const std::int64_t value = read_word();
    check_well_formed(min_value <= value && value <= max_value);
    return value;
  }

  LayoutNode read_node(Aint min_size, int& depth) {
    const Aint offset = read_word();
    const Bytes size = read_word_in_range(min_size, INT64_MAX);
    const CachedLayout& inner = layouts_[read_word_in_range(0, layouts_.size() - 1)];
    check_well_formed(!inner.layout || (size > 0 && size % inner.layout->block_list->size() == 0));
    depth = std::max(depth, inner.depth);
    return {offset, size, inner.layout};
  }

  void read_layout() {
    const Aint stride = read_word();
    auto block_list = std::make_shared<BlockList>();
    int depth = 0;
    for (Count remaining_count = read_word_in_range(1, INT64_MAX); remaining_count > 0;
         --remaining_count)
      block_list->append(read_node(1, depth));
    check_well_formed(depth < max_layout_depth);
    layouts_.push_back({std::make_shared<Layout>(std::move(block_list), stride), depth + 1});
  }

  std::span<const std::byte> remaining_;
  std::vector<CachedLayout> layouts_{1};
};

}  // namespace

std::vector<std::byte> serialize_type(const Datatype& type) {
  return TypeSerializer().write_type(type);
}

Ref<Datatype> deserialize_type(std::span<const std::byte> bytes) {
  try {
    return TypeDeserializer(bytes).read_type();
  } catch (Error& error) {
    if (error.error_class == ErrorClass::arg) error.error_class = ErrorClass::type;  // an overflow
    throw;
  }
}

}  // namespace dunlin
