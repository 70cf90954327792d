#include "api/datatypes.hpp"

#include "datatype/element_buffer.hpp"
#include "device/reduction.hpp"

#include <algorithm>
#include <memory>

#include "base/text.hpp"
#include "comm/callback_handle.hpp"
#include "datatype/blocks.hpp"

namespace dunlin::api {
namespace {

void check_capacity(std::size_t required_size, std::size_t capacity, const char* name) {
  if (capacity < required_size) {
    fail(ErrorClass::arg, "{} is {}, but the datatype has {}", name, capacity, required_size);
  }
}

}  // namespace

Ref<Datatype> duplicate_type(Datatype& type) {
  Ref<Datatype> copy = create_derived_type({Combiner::dup, false, {}, {type}});
  if (type.is_committed()) copy->commit();
  if (!type.get_attributes().load(std::memory_order_relaxed)) return copy;
  const CallbackHandle handle(*copy);  // delete callbacks get it if a copy callback fails
  get_attributes(type).copy_to(get_attributes(*copy));
  return copy;
}

void free_type(Datatype& type) {
  if (type.is_predefined()) {
    fail(ErrorClass::type, "{} is predefined, and cannot be freed", type.get_name());
  }
  if (is_fortran_kind(type)) {
    fail(ErrorClass::type, "the type of a Fortran kind is predefined, and cannot be freed");
  }
  // MPI_Type_get_contents returns additional handles to the same type.
  if (type.has_one_handle()) get_attributes(type).clear();
}

Ref<Datatype> create_section_type(const Datatype& type, Count count, Aint element_size,
                                  const Argument& extents, const Argument& strides) {
  if (element_size <= 0) fail(ErrorClass::arg, "element_size is {}", element_size);
  std::vector<Count> lengths;
  std::vector<Count> displacements;
  const Bytes total_bytes =
      checked_multiply(type.size(), count, "the data's size", ErrorClass::count);
  for_each_block(type, 0, total_bytes, [&](const Block& block) {
    for (Aint offset = block.offset; offset < block.offset + static_cast<Aint>(block.size);
         offset += lengths.back()) {
      Aint displacement = offset % element_size;
      lengths.push_back(
          std::min<Aint>(element_size - displacement, block.offset + block.size - offset));
      Aint element = offset / element_size;
      for (std::size_t i = 0; i < extents.get_values().size() && extents.get_values()[i] > 0; ++i) {
        displacement += element % extents.get_values()[i] * strides.get_values()[i];
        element /= extents.get_values()[i];
      }
      if (offset < 0 || element > 0) {
        fail(ErrorClass::buffer, "the data lies outside the array section");
      }
      displacements.push_back(displacement);
    }
  });
  // Keep the element type where possible: accumulate operations need it.
  const Datatype* unit = type.get_element_type();
  const auto is_unit_multiple = [&](Count length) { return length % unit->size() == 0; };
  if (!unit || !unit->is_contiguous(2) || !std::ranges::all_of(lengths, is_unit_multiple)) {
    unit = &Datatype::get_byte_type();
  }
  for (Count& length : lengths) length /= static_cast<Count>(unit->size());
  Ref<Datatype> section_type = create_derived_type(
      {Combiner::hindexed,
       true,
       {{as_count, std::ssize(displacements)}, {as_count, lengths}, {as_address, displacements}},
       {*unit}});
  section_type->commit();
  return section_type;
}

DecodedContents decode_contents(const Datatype& type, bool large_form) {
  const Contents& contents = get_contents(type);
  if (contents.is_large_count && !large_form) {
    fail(ErrorClass::type,
         "a large-count constructor made this datatype; decode it with the _c form");
  }
  DecodedContents decoded{.combiner = contents.combiner, .types = contents.types};
  const auto append = [](auto& destination, const auto& values) {
    destination.insert(destination.end(), values.begin(), values.end());
  };
  for (const Argument& argument : contents.arguments) {
    if (!argument.abi_values.empty()) {
      append(decoded.integers, argument.abi_values);
    } else if (contents.is_large_count && argument.kind != as_int) {
      append(decoded.large_counts, argument.get_values());
    } else if (argument.kind == as_address) {
      append(decoded.addresses, argument.get_values());
    } else {
      append(decoded.integers, argument.get_values());
    }
  }
  return decoded;
}

std::vector<Ref<const Datatype>> get_contents(const Datatype& type, bool large_form,
                                              std::span<int> integers, std::span<Aint> addresses,
                                              std::span<Count> large_counts, Count max_types) {
  if (type.is_predefined()) {
    fail(ErrorClass::type, "{} is predefined, so it has no contents", type.get_name());
  }
  const DecodedContents decoded = decode_contents(type, large_form);
  check_capacity(decoded.integers.size(), integers.size(), "max_integers");
  check_capacity(decoded.addresses.size(), addresses.size(), "max_addresses");
  check_capacity(decoded.large_counts.size(), large_counts.size(), "max_large_counts");
  check_capacity(decoded.types.size(), std::max<Count>(max_types, 0), "max_datatypes");
  std::ranges::copy(decoded.integers, integers.begin());
  std::ranges::copy(decoded.addresses, addresses.begin());
  std::ranges::copy(decoded.large_counts, large_counts.begin());
  return {decoded.types.begin(), decoded.types.end()};
}

Buffer advance_pack_position(const void* buffer, Count size, Count& position, Bytes required_size,
                             const char* name) {
  if (position < 0 || position > size) {
    fail(ErrorClass::arg, "position is {}, but must lie in 0..{}", position, size);
  }
  if (required_size > static_cast<Bytes>(size - position)) {
    fail(ErrorClass::truncate, "the data takes {} bytes, but {} has {} left after position {}",
         required_size, name, size - position, position);
  }
  if (required_size == 0) return {};
  if (!buffer) fail(ErrorClass::buffer, "{} is null", name);
  auto* const start = static_cast<std::byte*>(const_cast<void*>(buffer)) + position;
  const Buffer packed = make_byte_buffer(start, required_size, device::resolve_memory_kind(start));
  position += static_cast<Count>(required_size);
  return packed;
}

void pack_external(const ConstBuffer& source, const Buffer& packed) {
  const HostCopy host_packed(packed);
  pack_external32(HostCopy(source).get_buffer(), host_packed.get_buffer().base);
  host_packed.write_back();
}

void unpack_external(const ConstBuffer& packed, const Buffer& destination) {
  const HostCopy host_destination(destination);
  unpack_external32({HostCopy(packed).get_buffer().base, packed.size()},
                    host_destination.get_buffer());
  host_destination.write_back();
}

Bytes get_external_size(std::string_view datarep, Count count, const Datatype& type) {
  if (!equals_ignoring_case(datarep, "external32")) {
    fail(ErrorClass::unsupported_datarep, R"(datarep is "{}", but must be "external32")", datarep);
  }
  return get_external32_size(type, count);
}

void free_op(const Op& op) {
  if (op.is_predefined()) {
    fail(ErrorClass::op, "{} is predefined, and cannot be freed", op.get_name());
  }
}

void reduce_local(const Operands& operands, const Op& op) {
  const Buffer in = operands.send.check();
  const Buffer inout = operands.receive.check();
  const Reduction reduction(op, *in.type);
  if (in.base == inout.base && in.size()) {
    fail(ErrorClass::buffer, "inbuf and inoutbuf are the same, but must not overlap");
  }
  if (in.is_on_device() || inout.is_on_device()) return device::reduce_local(reduction, in, inout);
  reduction.reduce_local(in.base, inout.base, in.count);
}

}  // namespace dunlin::api
