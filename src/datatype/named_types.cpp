#include "datatype/named_types.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

namespace dunlin {
namespace {

using enum ScalarType;

static_assert(sizeof(long) == 8 && sizeof(long double) == 16 && sizeof(wchar_t) == 4);

// The standard allows no arithmetic on characters, but MPICH programs do it.
constexpr ScalarType char_scalar_type = std::is_signed_v<char> ? i8 : u8;

constexpr std::uint8_t get_scalar_size(ScalarType scalar_type) {
  constexpr std::array<std::uint8_t, 16> sizes{0, 1, 2, 4, 8, 16, 1, 2, 4, 8, 2, 2, 4, 8, 16, 16};
  return sizes[static_cast<int>(scalar_type)];
}

constexpr NamedType make_basic_type(TypeId id, const char* name, TypeGroup group,
                                    ScalarType scalar_type, std::uint8_t external_size = 0) {
  const std::uint8_t size = get_scalar_size(scalar_type) * (group == TypeGroup::complex ? 2 : 1);
  return {id,
          name,
          group,
          scalar_type,
          size,
          std::max<std::uint8_t>(get_scalar_size(scalar_type), 1),
          external_size ? external_size : size};
}

constexpr std::array basic_types{
    make_basic_type(TypeId::null, "MPI_DATATYPE_NULL", TypeGroup::other, none),
    make_basic_type(TypeId::byte, "MPI_BYTE", TypeGroup::byte, u8),
    make_basic_type(TypeId::packed, "MPI_PACKED", TypeGroup::other, u8),
    make_basic_type(TypeId::lb, "MPI_LB", TypeGroup::other, none),
    make_basic_type(TypeId::ub, "MPI_UB", TypeGroup::other, none),
    make_basic_type(TypeId::c_char, "MPI_CHAR", TypeGroup::integer, char_scalar_type),
    make_basic_type(TypeId::c_signed_char, "MPI_SIGNED_CHAR", TypeGroup::integer, i8),
    make_basic_type(TypeId::c_unsigned_char, "MPI_UNSIGNED_CHAR", TypeGroup::integer, u8),
    make_basic_type(TypeId::c_wchar, "MPI_WCHAR", TypeGroup::other, u32, 2),
    make_basic_type(TypeId::c_short, "MPI_SHORT", TypeGroup::integer, i16),
    make_basic_type(TypeId::c_unsigned_short, "MPI_UNSIGNED_SHORT", TypeGroup::integer, u16),
    make_basic_type(TypeId::c_int, "MPI_INT", TypeGroup::integer, i32),
    make_basic_type(TypeId::c_unsigned, "MPI_UNSIGNED", TypeGroup::integer, u32),
    make_basic_type(TypeId::c_long, "MPI_LONG", TypeGroup::integer, i64, 4),
    make_basic_type(TypeId::c_unsigned_long, "MPI_UNSIGNED_LONG", TypeGroup::integer, u64, 4),
    make_basic_type(TypeId::c_long_long, "MPI_LONG_LONG_INT", TypeGroup::integer, i64),
    make_basic_type(TypeId::c_unsigned_long_long, "MPI_UNSIGNED_LONG_LONG", TypeGroup::integer,
                    u64),
    make_basic_type(TypeId::c_float, "MPI_FLOAT", TypeGroup::real, f32),
    make_basic_type(TypeId::c_double, "MPI_DOUBLE", TypeGroup::real, f64),
    make_basic_type(TypeId::c_long_double, "MPI_LONG_DOUBLE", TypeGroup::real, long_double),
    make_basic_type(TypeId::c_float16, "MPIX_C_FLOAT16", TypeGroup::real, f16),
    make_basic_type(TypeId::bfloat16, "MPIX_BFLOAT16", TypeGroup::real, bf16),
    make_basic_type(TypeId::c_bool, "MPI_C_BOOL", TypeGroup::logical, u8),
    make_basic_type(TypeId::c_float_complex, "MPI_C_COMPLEX", TypeGroup::complex, f32),
    make_basic_type(TypeId::c_double_complex, "MPI_C_DOUBLE_COMPLEX", TypeGroup::complex, f64),
    make_basic_type(TypeId::c_long_double_complex, "MPI_C_LONG_DOUBLE_COMPLEX", TypeGroup::complex,
                    long_double),
    make_basic_type(TypeId::int8, "MPI_INT8_T", TypeGroup::integer, i8),
    make_basic_type(TypeId::int16, "MPI_INT16_T", TypeGroup::integer, i16),
    make_basic_type(TypeId::int32, "MPI_INT32_T", TypeGroup::integer, i32),
    make_basic_type(TypeId::int64, "MPI_INT64_T", TypeGroup::integer, i64),
    make_basic_type(TypeId::uint8, "MPI_UINT8_T", TypeGroup::integer, u8),
    make_basic_type(TypeId::uint16, "MPI_UINT16_T", TypeGroup::integer, u16),
    make_basic_type(TypeId::uint32, "MPI_UINT32_T", TypeGroup::integer, u32),
    make_basic_type(TypeId::uint64, "MPI_UINT64_T", TypeGroup::integer, u64),
    make_basic_type(TypeId::aint, "MPI_AINT", TypeGroup::integer, i64),
    make_basic_type(TypeId::offset, "MPI_OFFSET", TypeGroup::integer, i64),
    make_basic_type(TypeId::count, "MPI_COUNT", TypeGroup::integer, i64),
    make_basic_type(TypeId::cxx_bool, "MPI_CXX_BOOL", TypeGroup::logical, u8),
    make_basic_type(TypeId::cxx_float_complex, "MPI_CXX_FLOAT_COMPLEX", TypeGroup::complex, f32),
    make_basic_type(TypeId::cxx_double_complex, "MPI_CXX_DOUBLE_COMPLEX", TypeGroup::complex, f64),
    make_basic_type(TypeId::cxx_long_double_complex, "MPI_CXX_LONG_DOUBLE_COMPLEX",
                    TypeGroup::complex, long_double),
    make_basic_type(TypeId::character, "MPI_CHARACTER", TypeGroup::integer, char_scalar_type),
    make_basic_type(TypeId::integer, "MPI_INTEGER", TypeGroup::integer, i32),
    make_basic_type(TypeId::real, "MPI_REAL", TypeGroup::real, f32),
    make_basic_type(TypeId::double_precision, "MPI_DOUBLE_PRECISION", TypeGroup::real, f64),
    make_basic_type(TypeId::complex, "MPI_COMPLEX", TypeGroup::complex, f32),
    make_basic_type(TypeId::double_complex, "MPI_DOUBLE_COMPLEX", TypeGroup::complex, f64),
    make_basic_type(TypeId::logical, "MPI_LOGICAL", TypeGroup::logical, i32),
    make_basic_type(TypeId::integer1, "MPI_INTEGER1", TypeGroup::integer, i8),
    make_basic_type(TypeId::integer2, "MPI_INTEGER2", TypeGroup::integer, i16),
    make_basic_type(TypeId::integer4, "MPI_INTEGER4", TypeGroup::integer, i32),
    make_basic_type(TypeId::integer8, "MPI_INTEGER8", TypeGroup::integer, i64),
    make_basic_type(TypeId::integer16, "MPI_INTEGER16", TypeGroup::integer, i128),
    make_basic_type(TypeId::real2, "MPI_REAL2", TypeGroup::real, f16),
    make_basic_type(TypeId::real4, "MPI_REAL4", TypeGroup::real, f32),
    make_basic_type(TypeId::real8, "MPI_REAL8", TypeGroup::real, f64),
    make_basic_type(TypeId::real16, "MPI_REAL16", TypeGroup::real, f128),
    make_basic_type(TypeId::complex4, "MPI_COMPLEX4", TypeGroup::complex, f16),
    make_basic_type(TypeId::complex8, "MPI_COMPLEX8", TypeGroup::complex, f32),
    make_basic_type(TypeId::complex16, "MPI_COMPLEX16", TypeGroup::complex, f64),
    make_basic_type(TypeId::complex32, "MPI_COMPLEX32", TypeGroup::complex, f128),
    make_basic_type(TypeId::logical1, "MPI_LOGICAL1", TypeGroup::logical, i8),
    make_basic_type(TypeId::logical2, "MPI_LOGICAL2", TypeGroup::logical, i16),
    make_basic_type(TypeId::logical4, "MPI_LOGICAL4", TypeGroup::logical, i32),
    make_basic_type(TypeId::logical8, "MPI_LOGICAL8", TypeGroup::logical, i64),
    make_basic_type(TypeId::logical16, "MPI_LOGICAL16", TypeGroup::logical, i128),
};

constexpr NamedType make_pair_type(TypeId id, const char* name, TypeId value, TypeId index) {
  NamedType type = basic_types[static_cast<int>(value)];
  const NamedType& index_type = basic_types[static_cast<int>(index)];
  type.id = id;
  type.name = name;
  type.group = TypeGroup::pair;
  type.size += index_type.size;
  type.alignment = std::max(type.alignment, index_type.alignment);
  type.external_size += index_type.external_size;
  type.value = value;
  type.index = index;
  return type;
}

constexpr std::array pair_types{
    make_pair_type(TypeId::float_int, "MPI_FLOAT_INT", TypeId::c_float, TypeId::c_int),
    make_pair_type(TypeId::double_int, "MPI_DOUBLE_INT", TypeId::c_double, TypeId::c_int),
    make_pair_type(TypeId::long_int, "MPI_LONG_INT", TypeId::c_long, TypeId::c_int),
    make_pair_type(TypeId::two_int, "MPI_2INT", TypeId::c_int, TypeId::c_int),
    make_pair_type(TypeId::short_int, "MPI_SHORT_INT", TypeId::c_short, TypeId::c_int),
    make_pair_type(TypeId::long_double_int, "MPI_LONG_DOUBLE_INT", TypeId::c_long_double,
                   TypeId::c_int),
    make_pair_type(TypeId::two_real, "MPI_2REAL", TypeId::real, TypeId::real),
    make_pair_type(TypeId::two_double_precision, "MPI_2DOUBLE_PRECISION", TypeId::double_precision,
                   TypeId::double_precision),
    make_pair_type(TypeId::two_integer, "MPI_2INTEGER", TypeId::integer, TypeId::integer),
};

constexpr const NamedType& get_table_row(std::size_t index) {
  return index < basic_types.size() ? basic_types[index] : pair_types[index - basic_types.size()];
}

constexpr bool is_table_ordered_by_id() {
  for (std::size_t i = 0; i < type_id_count; ++i) {
    if (get_table_row(i).id != static_cast<TypeId>(i)) return false;
  }
  return true;
}
static_assert(is_table_ordered_by_id());

}  // namespace

const NamedType& get_named_type(TypeId id) { return get_table_row(static_cast<std::size_t>(id)); }

}  // namespace dunlin
