#include "datatype/constructors.hpp"

#include <unordered_map>

#include "base/checked_arithmetic.hpp"
#include "datatype/arrays.hpp"
#include "datatype/description.hpp"
#include "datatype/named_types.hpp"

namespace dunlin {
namespace {

Count check_block_length(Count length) {
  if (length < 0) fail(ErrorClass::arg, "a block length is {}, but must not be negative", length);
  return length;
}

// `lengths` and `types` each have one entry per block, or a single entry for all blocks.
// `displacements` are in multiples of `unit` bytes.
TypeMap join_blocks(std::span<const Count> lengths, std::span<const Count> displacements, Aint unit,
                    std::span<const Ref<const Datatype>> types) {
  TypeMapBuilder builder;
  // Sets the element type even if there are no blocks.
  if (types.size() == 1) builder.add(*types[0], 0, 0);
  if (lengths.size() == 1) check_block_length(lengths[0]);
  for (std::size_t i = 0; i < displacements.size(); ++i) {
    builder.add(*types[types.size() == 1 ? 0 : i],
                check_block_length(lengths[lengths.size() == 1 ? 0 : i]),
                checked_multiply(displacements[i], unit, "a displacement"));
  }
  return builder.finish();
}

// An array of structs keeps every member aligned, unless the program set the upper bound.
TypeMap add_alignment_padding(TypeMap map) {
  if (const Aint excess = map.get_extent() % map.alignment; excess > 0 && !map.has_upper_marker) {
    map.bounds.high = checked_add(map.bounds.high, map.alignment - excess, "the upper bound");
  }
  return map;
}

TypeMap make_type_map(const Contents& contents) {
  const auto get_array = [&](int i) { return contents.arguments[i].get_values(); };
  const auto get_scalar = [&](int i) { return get_array(i)[0]; };
  if (contents.combiner == Combiner::structure) {
    return join_blocks(get_array(1), get_array(2), 1, contents.types);
  }

  const Datatype& old_type = *contents.types[0];
  const TypeMap& map = old_type.get_description().map;
  switch (contents.combiner) {
    case Combiner::contiguous:
      return repeat_map(map, get_scalar(0), old_type.get_extent());
    case Combiner::vector:
    case Combiner::hvector: {
      const Aint unit = contents.combiner == Combiner::vector ? old_type.get_extent() : 1;
      const Aint stride =
          get_scalar(0) > 1 ? checked_multiply(get_scalar(2), unit, "the stride") : 0;
      return repeat_map(repeat_map(map, check_block_length(get_scalar(1)), old_type.get_extent()),
                        get_scalar(0), stride);
    }
    case Combiner::indexed:
    case Combiner::indexed_block:
      return join_blocks(get_array(1), get_array(2), old_type.get_extent(), contents.types);
    case Combiner::hindexed:
    case Combiner::hindexed_block:
      return join_blocks(get_array(1), get_array(2), 1, contents.types);
    case Combiner::subarray:
      return make_subarray_map({get_array(1), get_array(2), get_array(3)},
                               static_cast<Order>(get_scalar(4)), map);
    case Combiner::darray:
      return make_darray_map(
          {get_scalar(0), get_scalar(1), get_array(3), get_array(4), get_array(5), get_array(6)},
          static_cast<Order>(get_scalar(7)), map);
    case Combiner::resized:
      return resize_map(map, get_scalar(0), get_scalar(1));
    default:
      return map;
  }
}

class Rescaler {
 public:
  explicit Rescaler(const std::function<Aint(TypeId)>& get_file_extent)
      : get_file_extent_(get_file_extent) {}

  Ref<const Datatype> rescale_type(const Datatype& type) {
    if (const auto cached = rescaled_types_.find(&type); cached != rescaled_types_.end()) {
      return cached->second;
    }
    Contents contents = get_contents(type);
    for (auto& inner : contents.types) inner = rescale_type(*inner);
    if (!contents.types.empty()) return rescaled_types_[&type] = create_derived_type(contents);
    if (type.size() == 0) return type;
    return rescaled_types_[&type] = make_byte_type(type.get_element_type()->get_id());
  }

 private:
  Ref<const Datatype> make_byte_type(TypeId id) const {
    const NamedType& type = get_named_type(id);
    const Aint size = type.group == TypeGroup::pair
                          ? get_file_extent_(type.value) + get_file_extent_(type.index)
                          : get_file_extent_(id);
    return create_derived_type(
        {Combiner::contiguous, true, {{Argument::Kind::count, size}}, {Datatype::get_byte_type()}});
  }

  const std::function<Aint(TypeId)>& get_file_extent_;
  std::unordered_map<const Datatype*, Ref<const Datatype>> rescaled_types_;
};

}  // namespace

Ref<Datatype> create_derived_type(Contents contents) {
  TypeMap map = make_type_map(contents);
  if (contents.is_padded || contents.combiner == Combiner::structure) {
    map = add_alignment_padding(std::move(map));
  }
  return make_ref<Datatype>(std::move(map), std::move(contents));
}

const Contents& get_contents(const Datatype& type) { return type.get_description().contents; }

Ref<const Datatype> rescale_type(const Datatype& type,
                                 const std::function<Aint(TypeId)>& get_file_extent) {
  return Rescaler(get_file_extent).rescale_type(type);
}

}  // namespace dunlin
