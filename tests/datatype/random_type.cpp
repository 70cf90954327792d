#include "datatype/random_type.hpp"

#include <algorithm>
#include <array>

namespace dunlin::test {
namespace {

using Numbers = std::vector<Count>;
constexpr std::size_t max_entry_count = 3000;

void widen_bound(std::optional<Aint>& bound, std::optional<Aint> other, Aint shift,
                 bool is_upper_bound) {
  if (!other) return;
  const Aint value = *other + shift;
  if (!bound || (is_upper_bound ? value > *bound : value < *bound)) bound = value;
}

RandomDatatype make_random_basic(std::mt19937& random) {
  constexpr std::array ids{TypeId::c_char, TypeId::c_short,    TypeId::c_int,
                           TypeId::c_long, TypeId::c_double,   TypeId::c_double,
                           TypeId::real16, TypeId::double_int, TypeId::short_int};
  const TypeId id = ids[random() % ids.size()];
  ReferenceTypeMap map{{{0, id}}, 0, Datatype::get_named(id).get_extent()};
  if (id == TypeId::double_int) map = {{{0, TypeId::c_double}, {8, TypeId::c_int}}, 0, 16};
  if (id == TypeId::short_int) map = {{{0, TypeId::c_short}, {4, TypeId::c_int}}, 0, 8};
  return {Datatype::get_named(id), map};
}

RandomDatatype make_random_vector(std::mt19937& random, const RandomDatatype& old_type,
                                  Count max_count) {
  const bool in_bytes = random() % 2;
  const Count count = pick_random_count(random, 0, max_count);
  const Count length = pick_random_count(random, random() % 8 ? 1 : 0, 4);
  const Count stride =
      in_bytes ? pick_random_count(random, -40, 100) : pick_random_count(random, -2, 7);
  ReferenceTypeMap map;
  for (Count i = 0; i < count; ++i) {
    map.add(old_type.map, length, i * stride * (in_bytes ? 1 : old_type.map.get_extent()));
  }
  return {build_type(in_bytes ? Combiner::hvector : Combiner::vector, {{count}, {length}, {stride}},
                     {old_type.type}),
          map};
}

RandomDatatype make_random_indexed(std::mt19937& random, const RandomDatatype& old_type,
                                   Count max_count) {
  const bool in_bytes = random() % 2;
  const bool has_common_length = random() % 2;
  const bool is_evenly_spaced = random() % 3 == 0;
  const Count count = pick_random_count(random, 0, max_count);
  Numbers lengths(has_common_length ? 1 : count);
  Numbers displacements(count);
  for (Count& length : lengths) length = pick_random_count(random, 0, 4);
  ReferenceTypeMap map;
  for (Count i = 0; i < count; ++i) {
    displacements[i] =
        (is_evenly_spaced ? 5 * i : pick_random_count(random, -5, 30)) * (in_bytes ? 7 : 1);
    map.add(old_type.map, lengths[has_common_length ? 0 : i],
            displacements[i] * (in_bytes ? 1 : old_type.map.get_extent()));
  }
  const Combiner combiner = has_common_length
                                ? (in_bytes ? Combiner::hindexed_block : Combiner::indexed_block)
                                : (in_bytes ? Combiner::hindexed : Combiner::indexed);
  return {build_type(combiner, {{count}, lengths, displacements}, {old_type.type}), map};
}

RandomDatatype make_random_struct(std::mt19937& random, int depth) {
  const Count count = pick_random_count(random, 0, 4);
  Numbers lengths;
  Numbers displacements;
  std::vector<Ref<const Datatype>> types;
  ReferenceTypeMap map;
  for (Aint next = pick_random_count(random, -8, 8); std::ssize(types) < count;) {
    const RandomDatatype member = make_random_type(random, depth - 1);
    lengths.push_back(pick_random_count(random, 0, 2));
    displacements.push_back(next);
    types.push_back(member.type);
    map.add(member.map, lengths.back(), next);
    next += lengths.back() * member.map.get_extent() +
            (random() % 2 ? 0 : pick_random_count(random, -3, 9));
  }
  Aint alignment = 1;
  for (const auto& entry : map.entries) {
    alignment = std::max(alignment, Datatype::get_named(entry.id).get_extent());
  }
  while (map.high && !map.upper_marker && map.get_extent() % alignment) ++*map.high;
  return {build_type(Combiner::structure, {{count}, lengths, displacements}, types), map};
}

// The elements of an array of `sizes` whose index in each dimension d satisfies `is_owned(d,
// index)`.
template <class IsOwned>
ReferenceTypeMap make_array_map(const ReferenceTypeMap& old_type, const Numbers& sizes, Order order,
                                IsOwned is_owned) {
  Count total = 1;
  for (const Count size : sizes) total *= size;
  ReferenceTypeMap map;
  for (Count element = 0; element < total; ++element) {
    bool owned = true;
    for (Count i = 0, remaining_index = element; i < std::ssize(sizes); ++i) {
      const Count d = order == Order::fortran ? i : std::ssize(sizes) - 1 - i;
      owned = owned && is_owned(d, remaining_index % sizes[d]);
      remaining_index /= sizes[d];
    }
    if (owned) map.add(old_type, 1, element * old_type.get_extent());
  }
  map.resize(0, total * old_type.get_extent());
  return map;
}

RandomDatatype make_random_subarray(std::mt19937& random, const RandomDatatype& old_type,
                                    Order order, const Numbers& sizes) {
  Numbers subsizes;
  Numbers starts;
  for (const Count size : sizes) {
    subsizes.push_back(pick_random_count(random, 1, size));
    starts.push_back(pick_random_count(random, 0, size - subsizes.back()));
  }
  const auto is_owned = [&](Count d, Count i) {
    return starts[d] <= i && i < starts[d] + subsizes[d];
  };
  return {build_type(Combiner::subarray,
                     {{std::ssize(sizes)}, sizes, subsizes, starts, {static_cast<Count>(order)}},
                     {old_type.type}),
          make_array_map(old_type.map, sizes, order, is_owned)};
}

RandomDatatype make_random_darray(std::mt19937& random, const RandomDatatype& old_type, Order order,
                                  const Numbers& sizes) {
  Numbers distributions, arguments, blocks, grid, coordinates;
  Count process_count = 1;
  Count rank = 0;
  for (const Count size : sizes) {
    const auto distribution = static_cast<Distribution>(random() % 3);
    grid.push_back(distribution == Distribution::none ? 1 : pick_random_count(random, 1, 3));
    const Count min_block_length =
        distribution == Distribution::cyclic ? 1 : divide_round_up(size, grid.back());
    const bool uses_default = distribution == Distribution::none || random() % 2;
    blocks.push_back(uses_default ? min_block_length
                                  : min_block_length + pick_random_count(random, 0, 2));
    arguments.push_back(uses_default ? undefined : blocks.back());
    distributions.push_back(static_cast<Count>(distribution));
    coordinates.push_back(pick_random_count(random, 0, grid.back() - 1));
    rank = rank * grid.back() + coordinates.back();
    process_count *= grid.back();
  }
  const auto is_owned = [&](Count d, Count i) { return i / blocks[d] % grid[d] == coordinates[d]; };
  return {build_type(Combiner::darray,
                     {{process_count},
                      {rank},
                      {std::ssize(sizes)},
                      sizes,
                      distributions,
                      arguments,
                      grid,
                      {static_cast<Count>(order)}},
                     {old_type.type}),
          make_array_map(old_type.map, sizes, order, is_owned)};
}

}  // namespace

void ReferenceTypeMap::add(const ReferenceTypeMap& old_type, Count count, Aint displacement) {
  for (Count i = 0; i < count; ++i) {
    const Aint shift = displacement + i * old_type.get_extent();
    for (const Entry& entry : old_type.entries) entries.push_back({entry.offset + shift, entry.id});
    widen_bound(low, old_type.low, shift, false);
    widen_bound(high, old_type.high, shift, true);
    widen_bound(lower_marker, old_type.lower_marker, shift, false);
    widen_bound(upper_marker, old_type.upper_marker, shift, true);
  }
}

void ReferenceTypeMap::resize(Aint lower, Aint new_extent) {
  lower_marker = lower;
  upper_marker = lower + new_extent;
}

std::vector<Aint> ReferenceTypeMap::list_byte_offsets(Count count) const {
  std::vector<Aint> offsets;
  for (Count i = 0; i < count; ++i) {
    for (const Entry& entry : entries) {
      for (Bytes k = 0; k < Datatype::get_named(entry.id).size(); ++k) {
        offsets.push_back(i * get_extent() + entry.offset + k);
      }
    }
  }
  return offsets;
}

Ref<Datatype> build_type(Combiner combiner, const std::vector<Numbers>& numbers,
                         const std::vector<Ref<const Datatype>>& types) {
  Contents contents{combiner, true, {}, {types.begin(), types.end()}};
  for (const Numbers& values : numbers) {
    contents.arguments.emplace_back(Argument::Kind::count, values);
  }
  return create_derived_type(contents);
}

RandomDatatype make_random_type(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 8 == 0) return make_random_basic(random);
  const auto choice = random() % 9;
  if (choice < 2) return make_random_struct(random, depth);
  RandomDatatype old_type = make_random_type(random, depth - 1);
  const Count max_count =
      std::min<Count>(max_entry_count / 4 / (old_type.map.entries.size() + 1), 24);
  if (choice < 4) return make_random_vector(random, old_type, max_count);
  if (choice == 4) return make_random_indexed(random, old_type, max_count);
  if (choice == 5) {
    const Count count = pick_random_count(random, 0, max_count);
    ReferenceTypeMap map;
    map.add(old_type.map, count, 0);
    return {build_type(Combiner::contiguous, {{count}}, {old_type.type}), map};
  }
  if (choice == 6 || old_type.map.entries.size() > 20) {
    old_type.map.resize(pick_random_count(random, -16, 16), pick_random_count(random, -20, 80));
    return {build_type(Combiner::resized,
                       {{old_type.map.get_lower_bound()}, {old_type.map.get_extent()}},
                       {old_type.type}),
            old_type.map};
  }
  Numbers sizes(pick_random_count(random, 1, 3));
  for (Count& size : sizes) size = pick_random_count(random, 1, 18 / std::ssize(sizes));
  const auto order = static_cast<Order>(random() % 2);
  return choice == 7 ? make_random_subarray(random, old_type, order, sizes)
                     : make_random_darray(random, old_type, order, sizes);
}

}  // namespace dunlin::test
