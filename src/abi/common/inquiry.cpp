#include "abi/common/inquiry.hpp"

#include <array>
#include <bit>
#include <cstring>

#include "abi/common/handles.hpp"
#include "abi/common/scalars.hpp"
#include "base/version.hpp"

namespace dunlin::abi {
namespace {

constexpr int max_logical_bytes = 16;
using Logical = std::array<char, max_logical_bytes>;

Logical make_logical(int size, bool value) {
  if (size < 1 || size > max_logical_bytes || !std::has_single_bit(static_cast<unsigned>(size))) {
    fail(ErrorClass::arg, "logical_size is {}; expected 1, 2, 4, 8 or 16", size);
  }
  Logical bytes{};
  bytes[std::endian::native == std::endian::little ? 0 : size - 1] = value ? 1 : 0;
  return bytes;
}

}  // namespace

std::string get_library_version() {
  return format_text("Dunlin {} (MPI {}.{}, {} ABI)", get_version(), MPI_VERSION, MPI_SUBVERSION,
                     Abi::name);
}

Info::Entries get_abi_properties() {
  return {{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
          {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
          {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}};
}

Info::Entries get_fortran_properties() {
  Info::Entries entries{{"mpi_logical_size", "4"},
                        {"mpi_integer_size", "4"},
                        {"mpi_real_size", "4"},
                        {"mpi_double_precision_size", "8"}};
  for (const char* type :
       {"logical1", "logical2", "logical4", "logical8", "logical16", "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2", "real4", "real8", "real16", "complex4",
        "complex8", "complex16", "complex32", "double_complex"}) {
    entries.emplace_back(format_text("mpi_{}_supported", type), "true");
  }
  return entries;
}

void check_fortran_properties(const Info& info) {
  for (const auto& [key, value] : get_fortran_properties()) {
    const std::string requested = info.get(key).value_or(value);
    if (key.ends_with("_size") && requested != value) {
      fail(ErrorClass::abi, "{} is {}; expected {}", key, requested, value);
    }
  }
}

void get_fortran_booleans(int size, void* logical_true, void* logical_false) {
  check_not_null(logical_true, "logical_true");
  check_not_null(logical_false, "logical_false");
  std::memcpy(logical_true, make_logical(size, true).data(), size);
  std::memcpy(logical_false, make_logical(size, false).data(), size);
}

void check_fortran_booleans(int size, const void* logical_true, const void* logical_false) {
  check_not_null(logical_true, "logical_true");
  check_not_null(logical_false, "logical_false");
  if (std::memcmp(logical_true, make_logical(size, true).data(), size) != 0 ||
      std::memcmp(logical_false, make_logical(size, false).data(), size) != 0) {
    fail(ErrorClass::abi, "expected logical_true to be 1 and logical_false to be 0");
  }
}

}  // namespace dunlin::abi
