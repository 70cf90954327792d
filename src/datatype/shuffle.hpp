// Packing by byte permutation. Where several blocks fit in 64 bytes, AVX-512 VBMI moves them all
// with a masked load, a permutation and a masked store; the masks exclude the bytes between blocks.
#pragma once

#include <array>

#include "datatype/layout.hpp"

namespace dunlin {

struct Shuffle {
  using Permutation = std::array<std::uint8_t, 64>;
  Permutation gather{};   // for each packed byte, its index in the window
  Permutation scatter{};  // the inverse
  std::uint64_t window_mask = 0;
  std::uint64_t packed_mask = 0;
  Bytes repetition_count = 0;  // in one window
  Aint window_step = 0;
  Aint packed_step = 0;

  // Copy `window_count` windows, the first of which starts at `window`.
  void pack_windows(const std::byte* window, std::byte* packed, Bytes window_count) const;
  void unpack_windows(std::byte* window, const std::byte* packed, Bytes window_count) const;
};

// Null if this CPU lacks AVX-512 VBMI, or if plain moves are as fast.
std::shared_ptr<const Shuffle> plan_shuffle(const BlockList& block_list, Aint stride);

}  // namespace dunlin
