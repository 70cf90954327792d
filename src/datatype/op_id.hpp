#pragma once

#include <cstdint>

namespace dunlin {

// Each value is the operation's index; 0 is the null handle.
enum class OpId : std::uint8_t {
  null,
  max,
  min,
  sum,
  prod,
  land,
  band,
  lor,
  bor,
  lxor,
  bxor,
  minloc,
  maxloc,
  replace,
  no_op,
  equal,
};

constexpr std::uint32_t op_id_count = static_cast<std::uint32_t>(OpId::equal) + 1;

}  // namespace dunlin
