// Type maps as values, and the three operations that every constructor is made of: repeat, join
// and resize. Each costs time and memory in proportion to its arguments, not to the data.
#pragma once

#include <optional>

#include "datatype/layout.hpp"
#include "datatype/signature.hpp"

namespace dunlin {

struct TypeMap {
  LayoutNode data;
  std::shared_ptr<const Signature> signature;  // may be null if there is no data
  const Datatype* element = nullptr;
  Bounds bounds;
  // Whether a bound is an explicit marker, which overrides data bounds in derived types.
  bool has_lower_marker = false;
  bool has_upper_marker = false;
  Aint alignment = 1;

  bool empty() const { return data.size == 0 && !has_lower_marker && !has_upper_marker; }
  Aint get_extent() const;
};

TypeMap make_named_type_map(TypeId id);
TypeMap repeat_map(const TypeMap& map, Count count, Aint stride);
TypeMap shift_map(TypeMap map, Aint displacement);
TypeMap resize_map(TypeMap map, Aint lower_bound, Aint extent);

// Concatenates blocks of elements.
class TypeMapBuilder {
 public:
  void add(const TypeMap& map) { add(map, map.data, map.bounds); }
  // `count` consecutive elements of `type`.
  void add(const Datatype& type, Count count, Aint displacement);
  TypeMap finish();

 private:
  void add(const TypeMap& source, const LayoutNode& data, Bounds bounds);

  TypeMap map_;
  LayoutBuilder layout_builder_;
  Signature signature_;
  bool has_mixed_signatures_ = false;  // whether the blocks' signatures differ
};

}  // namespace dunlin
