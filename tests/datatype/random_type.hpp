// Random nested datatypes, each with its fully expanded type map, as the standard defines
// it.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "datatype/constructors.hpp"

namespace dunlin::test {

struct ReferenceTypeMap {
  struct Entry {
    Aint offset;
    TypeId id;
  };

  std::vector<Entry> entries;
  // The bounds of the elements that it was built from, and those set by resizing.
  std::optional<Aint> low, high, lower_marker, upper_marker;

  Aint get_lower_bound() const { return lower_marker.value_or(low.value_or(0)); }
  Aint get_extent() const { return upper_marker.value_or(high.value_or(0)) - get_lower_bound(); }
  void add(const ReferenceTypeMap& old_type, Count count, Aint displacement);
  void resize(Aint lower, Aint new_extent);
  // The offset of each packed byte of `count` elements.
  std::vector<Aint> list_byte_offsets(Count count) const;
};

struct RandomDatatype {
  Ref<const Datatype> type;
  ReferenceTypeMap map;
};

RandomDatatype make_random_type(std::mt19937& random, int depth);

inline Count pick_random_count(std::mt19937& random, Count min_value, Count max_value) {
  return std::uniform_int_distribution<Count>(min_value, max_value)(random);
}

inline std::vector<std::byte> make_random_bytes(std::mt19937& random, Bytes size) {
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

// The constructor `combiner` on these numbers and types.
Ref<Datatype> build_type(Combiner combiner, const std::vector<std::vector<Count>>& numbers,
                         const std::vector<Ref<const Datatype>>& types);

}  // namespace dunlin::test
