// The properties of the predefined datatypes.
#pragma once

#include "base/types.hpp"
#include "datatype/type_id.hpp"

namespace dunlin {

// The representation of a value, which selects its reduction kernel and its external form.
enum class ScalarType : std::uint8_t {
  none,
  i8,
  i16,
  i32,
  i64,
  i128,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  long_double,
  f128,
};

// The standard's groups of types, which decide the operations that a type allows.
enum class TypeGroup : std::uint8_t { other, byte, integer, real, complex, logical, pair };

struct NamedType {
  TypeId id;
  const char* name;
  TypeGroup group;
  ScalarType scalar_type;  // of each component of a complex type, and of a pair's value
  std::uint8_t size;
  std::uint8_t alignment;
  std::uint8_t external_size;   // in external32
  TypeId value = TypeId::null;  // a pair's members
  TypeId index = TypeId::null;
};

const NamedType& get_named_type(TypeId id);

// The byte offset of a pair's index member.
inline Bytes get_pair_index_offset(const NamedType& pair) {
  return round_up(get_named_type(pair.value).size, get_named_type(pair.index).alignment);
}

}  // namespace dunlin
