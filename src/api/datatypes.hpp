// Helper functions for the datatype and reduction operation entry points.
#pragma once

#include <array>

#include "api/arguments.hpp"
#include "base/checked_arithmetic.hpp"
#include "comm/attributes.hpp"
#include "datatype/constructors.hpp"
#include "datatype/external32.hpp"
#include "datatype/lookup.hpp"
#include "datatype/op.hpp"
#include "datatype/signature.hpp"

namespace dunlin::api {

constexpr auto as_int = Argument::Kind::integer;
constexpr auto as_count = Argument::Kind::count;
constexpr auto as_address = Argument::Kind::address;

// Keeps `abi_values` beside the core's `values`, for MPI_Type_get_contents.
template <class Values>
Argument make_argument_with_abi_values(const Values& values, const int* abi_values) {
  Argument argument(as_int, values);
  argument.abi_values.assign(abi_values, abi_values + values.size());
  return argument;
}

inline AttributeAccessor get_attributes(const Datatype& type) {
  return {Keyval::Target::type, type.get_index(), type.get_attributes()};
}

Ref<Datatype> duplicate_type(Datatype& type);
void free_type(Datatype& type);

// Returns a committed type for `count` items of `type` in a Fortran array section, treating the
// section's elements as contiguous. Its memory use is proportional to the number of blocks.
Ref<Datatype> create_section_type(const Datatype& type, Count count, Aint element_size,
                                  const Argument& extents, const Argument& strides);

// A type's contents, sorted into the standard's arrays.
struct DecodedContents {
  Combiner combiner;
  std::vector<int> integers;
  std::vector<Aint> addresses;
  std::vector<Count> large_counts;
  std::span<const Ref<const Datatype>> types;
};

DecodedContents decode_contents(const Datatype& type, bool large_form);
std::vector<Ref<const Datatype>> get_contents(const Datatype& type, bool large_form,
                                              std::span<int> integers, std::span<Aint> addresses,
                                              std::span<Count> large_counts, Count max_types);

inline Count bytes_to_count(Bytes bytes, const Datatype& type) {
  if (bytes == 0) return 0;
  return type.size() && bytes % type.size() == 0 ? static_cast<Count>(bytes / type.size())
                                                 : undefined;
}

// Returns the `required_size` bytes at `position` in a pack buffer, and advances `position`.
Buffer advance_pack_position(const void* buffer, Count size, Count& position, Bytes required_size,
                             const char* name);
void pack_external(const ConstBuffer& source, const Buffer& packed);
void unpack_external(const ConstBuffer& packed, const Buffer& destination);
Bytes get_external_size(std::string_view datarep, Count count, const Datatype& type);

void free_op(const Op& op);
void reduce_local(const Operands& operands, const Op& op);

}  // namespace dunlin::api
