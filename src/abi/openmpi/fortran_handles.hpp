// The values of Open MPI's handles. A predefined handle is the address of an object; any other is
// `dynamic_handle_base` plus its Fortran value.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace dunlin::abi {

// Above every address, and still exact in a double, where some languages keep pointers.
constexpr std::uintptr_t dynamic_handle_base = std::uintptr_t{1} << 52;
constexpr std::uint32_t min_dynamic_value = 256;

template <class Handle>
inline constexpr std::array<const void*, 0> objects_by_fortran_value{};
#include "generated/openmpi_fortran_values.inc"

template <class Handle>
Handle make_dynamic_handle(std::uint32_t value) {
  return reinterpret_cast<Handle>(dynamic_handle_base + value);
}

// Returns -1 for an invalid handle.
template <class Handle>
int get_fortran_value(Handle handle) {
  const auto bits = reinterpret_cast<std::uintptr_t>(handle);
  if (bits >= dynamic_handle_base) return static_cast<int>(bits - dynamic_handle_base);
  const auto& objects = objects_by_fortran_value<Handle>;
  const auto found = std::ranges::find(objects, handle);
  return handle && found != objects.end() ? static_cast<int>(found - objects.begin()) : -1;
}

template <class Handle>
Handle get_c_handle(int fortran_value) {
  const auto value = static_cast<std::uint32_t>(fortran_value);
  const auto& objects = objects_by_fortran_value<Handle>;
  return value < objects.size() ? static_cast<Handle>(const_cast<void*>(objects[value]))
                                : make_dynamic_handle<Handle>(value);
}

}  // namespace dunlin::abi
