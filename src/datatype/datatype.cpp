#include "datatype/datatype.hpp"

#include <limits>
#include <mutex>

#include "base/checked_arithmetic.hpp"
#include "datatype/description.hpp"
#include "datatype/named_types.hpp"

namespace dunlin {
namespace {

constinit std::mutex names_mutex;

TypeBounds compute_type_bounds(const NamedType& type) {
  Aint end = type.size;
  if (type.group == TypeGroup::pair) {
    end = get_pair_index_offset(type) + get_named_type(type.index).size;
  }
  return {.size = type.size,
          .extent = static_cast<Aint>(round_up(end, type.alignment)),
          .true_extent = end,
          .is_single_block = end == type.size};
}

TypeBounds compute_type_bounds(const TypeMap& map) {
  const Bounds data = map.data.size ? compute_bounds(map.data) : Bounds{};
  return {.size = map.data.size,
          .lower_bound = map.bounds.low,
          .extent = map.get_extent(),
          .true_lower_bound = data.low,
          .true_extent = TypeMap{.bounds = data}.get_extent(),
          .is_single_block = !map.data.layout};
}

Count get_max_contiguous_count(const TypeBounds& bounds) {
  if (!bounds.is_single_block) return 0;
  const bool is_dense = bounds.size == 0 || bounds.extent == static_cast<Aint>(bounds.size);
  return is_dense ? std::numeric_limits<Count>::max() : 1;
}

}  // namespace

// Before other static objects, which may refer to these.
[[gnu::init_priority(101)]] NamedTypes named_types;

NamedTypes::NamedTypes() {
  for (std::uint32_t i = 1; i < type_id_count; ++i)
    ::new (&all[i]) Datatype(static_cast<TypeId>(i));
}

Description::Description(TypeMap type_map, Contents constructor_contents)
    : map(std::move(type_map)), contents(std::move(constructor_contents)) {}

const LayoutNode& Description::get_repeating_layout() const {
  std::call_once(repeating_layout_flag_,
                 [&] { repeating_layout_ = make_repeating_node(map.data, map.get_extent()); });
  return repeating_layout_;
}

Datatype::Datatype(TypeId id)
    : Object(static_cast<std::uint32_t>(id)),
      is_committed_(true),
      is_integer_(get_named_type(id).group == TypeGroup::integer),
      signature_hash_(SignatureDigest(id).get_hash()),
      bounds_(compute_type_bounds(get_named_type(id))),
      element_(this) {
  max_contiguous_count_ = get_max_contiguous_count(bounds_);
}

Datatype::Datatype(TypeMap map, Contents contents)
    : signature_hash_(map.signature ? map.signature->digest.get_hash() : 0),
      bounds_(compute_type_bounds(map)),
      element_(map.element),
      description_(new Description(std::move(map), std::move(contents))) {
  max_contiguous_count_ = get_max_contiguous_count(bounds_);
}

Datatype::~Datatype() { delete description_.load(std::memory_order_relaxed); }

const Description& Datatype::get_description() const {
  Description* existing = description_.load(std::memory_order_acquire);
  if (existing) [[likely]] {
    return *existing;
  }
  auto created = std::make_unique<Description>(make_named_type_map(get_id()), Contents{});
  created->name = get_named_type(get_id()).name;
  const bool is_installed =
      description_.compare_exchange_strong(existing, created.get(), std::memory_order_acq_rel);
  return is_installed ? *created.release() : *existing;
}

std::string Datatype::get_name() const {
  const Description& existing = get_description();
  const std::scoped_lock lock(names_mutex);
  return existing.name;
}

void Datatype::set_name(std::string_view name) {
  get_description();
  const std::scoped_lock lock(names_mutex);
  description_.load(std::memory_order_relaxed)->name = name;
}

}  // namespace dunlin
