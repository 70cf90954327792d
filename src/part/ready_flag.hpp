#pragma once

#include <atomic>
#include <cstdint>

#include "base/range.hpp"

namespace dunlin::part {

// Rounds count from 1.
using Round = std::uint64_t;

// The low bits of the last round in which a fragment was ready. Every round sets every flag, so
// none needs clearing.
using ReadyFlag = std::atomic<std::uint8_t>;
constexpr std::uint8_t get_round_tag(Round round) { return static_cast<std::uint8_t>(round); }

inline void set_flags(ReadyFlag* flags, Range range, Round round) {
  for (std::size_t i = range.begin; i < range.end; ++i) {
    flags[i].store(get_round_tag(round), std::memory_order_release);
  }
}

}  // namespace dunlin::part
