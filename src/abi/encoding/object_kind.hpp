#pragma once

#include <cstdint>
#include <type_traits>

// <cxxabi.h> also declares a namespace `abi`; this nested one is found first.
namespace dunlin::abi {

// The kinds of object that have handles. Numbered as in MPICH, so that tagged handles are
// recognizable in a debugger.
enum class ObjectKind : std::uint8_t {
  comm = 1,
  group = 2,
  datatype = 3,
  file = 4,
  errhandler = 5,
  op = 6,
  info = 7,
  win = 8,
  keyval = 9,
  request = 11,  // also messages
  session = 14,
};

// Returns an integer or pointer handle as an unsigned integer, without truncation.
template <class Handle>
std::uintptr_t get_handle_value(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::make_unsigned_t<Handle>>(handle);
  }
}

}  // namespace dunlin::abi
