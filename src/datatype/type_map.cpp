#include "datatype/type_map.hpp"

#include <algorithm>

#include "base/checked_arithmetic.hpp"
#include "datatype/description.hpp"
#include "datatype/named_types.hpp"

namespace dunlin {
namespace {

Aint add_displacement(Aint offset, Aint displacement) {
  return checked_add(offset, displacement, "a displacement");
}
Bounds add_displacement(Bounds bounds, Aint displacement) {
  return {add_displacement(bounds.low, displacement), add_displacement(bounds.high, displacement)};
}

Bytes compute_repeated_size(const LayoutNode& node, Count count) {
  return checked_multiply(node.size, count, "the datatype's size", ErrorClass::count);
}

// An explicit marker overrides a bound derived from data, and only another marker can widen it.
template <class SelectBound>
void widen_bound(Aint& bound, bool& is_marker, Aint other, bool is_other_marker,
                 SelectBound select_bound) {
  if (is_marker == is_other_marker) {
    bound = select_bound(bound, other);
  } else if (is_other_marker) {
    bound = other;
    is_marker = true;
  }
}

}  // namespace

Aint TypeMap::get_extent() const {
  return checked_add(bounds.high, checked_multiply(bounds.low, -1, "the lower bound"),
                     "the datatype's extent");
}

TypeMap make_named_type_map(TypeId id) {
  const NamedType& type = get_named_type(id);
  TypeMap map;
  if (type.group == TypeGroup::pair) {
    TypeMapBuilder members;
    members.add(Datatype::get_named(type.value), 1, 0);
    members.add(Datatype::get_named(type.index), 1, get_pair_index_offset(type));
    map = members.finish();
  } else if (type.size) {
    auto signature = std::make_shared<Signature>();
    signature->append({type.size, id});
    map.signature = std::move(signature);
    map.data.size = type.size;
  }
  map.element = &Datatype::get_named(id);
  map.bounds = {0, map.element->get_extent()};
  map.has_lower_marker = id == TypeId::lb;
  map.has_upper_marker = id == TypeId::ub;
  map.alignment = type.alignment;
  return map;
}

TypeMap repeat_map(const TypeMap& map, Count count, Aint stride) {
  if (count == 0 || map.empty()) return {.element = map.element};
  TypeMap result = map;
  if (count == 1) return result;
  const Bytes size = compute_repeated_size(map.data, count);
  result.bounds = repeat_bounds(map.bounds, count, stride);
  result.data = make_repeating_node(map.data, stride);
  result.data.size = size;
  compute_bounds(result.data);  // fails on overflow
  return result;
}

TypeMap shift_map(TypeMap map, Aint displacement) {
  if (map.empty()) return map;
  map.data.offset = add_displacement(map.data.offset, displacement);
  map.bounds = add_displacement(map.bounds, displacement);
  return map;
}

TypeMap resize_map(TypeMap map, Aint lower_bound, Aint extent) {
  map.bounds = {lower_bound, checked_add(lower_bound, extent, "the upper bound")};
  map.has_lower_marker = map.has_upper_marker = true;
  return map;
}

void TypeMapBuilder::add(const Datatype& type, Count count, Aint displacement) {
  const Description& description = type.get_description();
  const TypeMap& map = description.map;
  if (map_.data.size == 0 && !map_.element) map_.element = map.element;
  if (count == 0) return;
  const LayoutNode& source = count == 1 ? map.data : description.get_repeating_layout();
  add(map,
      {add_displacement(source.offset, displacement), compute_repeated_size(map.data, count),
       source.layout},
      add_displacement(repeat_bounds(map.bounds, count, type.get_extent()), displacement));
}

void TypeMapBuilder::add(const TypeMap& source, const LayoutNode& data, Bounds bounds) {
  if (source.empty()) return;
  if (map_.empty()) {
    map_.bounds = bounds;
    map_.has_lower_marker = source.has_lower_marker;
    map_.has_upper_marker = source.has_upper_marker;
  } else {
    widen_bound(map_.bounds.low, map_.has_lower_marker, bounds.low, source.has_lower_marker,
                [](Aint a, Aint b) { return std::min(a, b); });
    widen_bound(map_.bounds.high, map_.has_upper_marker, bounds.high, source.has_upper_marker,
                [](Aint a, Aint b) { return std::max(a, b); });
  }
  if (data.size == 0) return;

  const Bytes previous_size = map_.data.size;
  map_.data.size = checked_add(previous_size, data.size, "the datatype's size", ErrorClass::count);
  map_.alignment = std::max(map_.alignment, source.alignment);
  layout_builder_.add(data);
  if (previous_size == 0) {
    map_.element = source.element;
    map_.signature = source.signature;
  } else if (!has_mixed_signatures_ && source.signature != map_.signature) {
    has_mixed_signatures_ = true;
    signature_.append({previous_size, TypeId::null, map_.signature});
  }
  if (source.element != map_.element) map_.element = nullptr;
  if (has_mixed_signatures_) signature_.append({data.size, TypeId::null, source.signature});
}

TypeMap TypeMapBuilder::finish() {
  map_.data = layout_builder_.finish();
  if (has_mixed_signatures_) map_.signature = std::make_shared<Signature>(std::move(signature_));
  return std::move(map_);
}

}  // namespace dunlin
