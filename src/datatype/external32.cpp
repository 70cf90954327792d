#include "datatype/external32.hpp"

#include <algorithm>
#include <array>

#include "base/checked_arithmetic.hpp"
#include "datatype/floats.hpp"
#include "datatype/named_types.hpp"
#include "datatype/signature.hpp"
#include "datatype/tuning.hpp"

namespace dunlin {
namespace {

static_assert(std::endian::native == std::endian::little);

using StagingArray = std::array<std::byte, datatype_tuning::external32_chunk_bytes>;

// The scalar components of a basic type: two for a complex type, otherwise one.
struct Format {
  explicit Format(const NamedType& type)
      : name(type.name),
        component_count(type.group == TypeGroup::complex ? 2 : 1),
        native_bytes(type.size / component_count),
        external_bytes(type.external_size / component_count),
        is_x87_extended(type.scalar_type == ScalarType::long_double && has_x87_long_double),
        is_signed(type.scalar_type == ScalarType::i64) {}

  std::string_view name;
  Bytes component_count;
  Bytes native_bytes;
  Bytes external_bytes;
  bool is_x87_extended;
  bool is_signed;  // matters only where the external form is narrower
};

template <class From, class To>
void convert_in_place(std::byte* number) {
  From original;
  std::memcpy(&original, number, sizeof original);
  const To converted = original;
  std::memcpy(number, &converted, sizeof converted);
}

void reverse_bytes(const std::byte* source, Bytes size, std::byte* destination) {
  if (size == 8 || size == 4) {
    std::uint64_t word = 0;
    size == 8 ? std::memcpy(&word, source, 8) : std::memcpy(&word, source, 4);
    word = __builtin_bswap64(word) >> (64 - 8 * size);
    size == 8 ? std::memcpy(destination, &word, 8) : std::memcpy(destination, &word, 4);
  } else {
    std::reverse_copy(source, source + size, destination);
  }
}

// For the integers whose external form is narrower: long, unsigned long and wchar_t.
void check_external_range(const Format& format, const std::byte* native) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, native, format.native_bytes);
  const std::uint64_t value_count = std::uint64_t{1} << (8 * format.external_bytes);
  if (bits + (format.is_signed ? value_count / 2 : 0) < value_count) return;
  fail(ErrorClass::conversion, "the value {} does not fit the {} bytes of {} in external32",
       format.is_signed ? std::to_string(static_cast<std::int64_t>(bits)) : std::to_string(bits),
       format.external_bytes, format.name);
}

void encode_scalar(const Format& format, std::byte* native, std::byte* external) {
  if (format.is_x87_extended) convert_in_place<long double, Quad>(native);
  if (format.native_bytes > format.external_bytes) check_external_range(format, native);
  reverse_bytes(native, format.external_bytes, external);
}

void decode_scalar(const Format& format, const std::byte* external, std::byte* native) {
  reverse_bytes(external, format.external_bytes, native);
  if (format.native_bytes > format.external_bytes) {
    const bool negative = format.is_signed && external[0] >= std::byte{0x80};
    std::memset(native + format.external_bytes, negative ? 0xff : 0,
                format.native_bytes - format.external_bytes);
  }
  if (format.is_x87_extended) convert_in_place<Quad, long double>(native);
}

}  // namespace

Aint get_external32_size(TypeId id) { return get_named_type(id).external_size; }

Bytes get_external32_size(const Datatype& type, Count count) {
  if (type.size() == 0) return 0;
  const Signature& signature = get_signature(type);
  return checked_multiply(type.size() / signature.size * signature.external32_size, count,
                          "the packed size", ErrorClass::count);
}

void pack_external32(const ConstBuffer& source, std::byte* out) {
  if (source.size() == 0) return;
  StagingArray staging;
  Bytes offset = 0;
  std::span<std::byte> staged;
  for_each_basic_type(
      get_signature(*source.type), source.size(), [&](TypeId id, Count element_count) {
        const Format format(get_named_type(id));
        for (element_count *= format.component_count; element_count > 0;
             --element_count, offset += format.native_bytes, out += format.external_bytes) {
          if (staged.size() < format.native_bytes) {
            staged = std::span(staging).first(std::min(staging.size(), source.size() - offset));
            pack(source, offset, staged);
          }
          encode_scalar(format, staged.data(), out);
          staged = staged.subspan(format.native_bytes);
        }
      });
}

Bytes unpack_external32(std::span<const std::byte> in, const Buffer& destination) {
  if (destination.size() == 0) return 0;
  StagingArray staging;
  Bytes offset = 0;
  Bytes staged = 0;
  const auto flush_staging = [&] {
    unpack(destination, offset, std::span(staging).first(staged));
    offset += std::exchange(staged, 0);
  };
  for_each_basic_type(
      get_signature(*destination.type), destination.size(), [&](TypeId id, Count element_count) {
        const Format format(get_named_type(id));
        const Count available_count =
            std::min<Count>(element_count, in.size() / get_named_type(id).external_size);
        for (Bytes remaining_count = available_count * format.component_count; remaining_count > 0;
             --remaining_count, staged += format.native_bytes) {
          if (staged + format.native_bytes > staging.size()) flush_staging();
          decode_scalar(format, in.data(), staging.data() + staged);
          in = in.subspan(format.external_bytes);
        }
        if (available_count < element_count) in = {};
      });
  flush_staging();
  return offset;
}

}  // namespace dunlin
