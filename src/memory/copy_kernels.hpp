// The loops that copy large contiguous ranges. Which is fastest depends on the CPU, on the distance
// between the cores, and on the low bits of the two addresses; CopyKernelTuner measures it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/types.hpp"

namespace dunlin {

enum class CopyKernel : std::uint8_t {
  string,        // `rep movsb` on x86-64, which writes full cache lines without fetching them
  vector,        // loads and stores of the widest vectors
  prefetching,   // the same, and it requests the destination's lines ahead of the stores
  non_temporal,  // the same with stores that bypass the caches, and then a fence
};
constexpr int copy_kernel_count = 4;

// The ranges must not overlap, and must have at least `cache_line_bytes`. Any alignment is valid.
using CopyFunction = void (*)(std::byte* destination, const std::byte* source, Bytes size);
using CopyFunctions = std::array<CopyFunction, copy_kernel_count>;  // by CopyKernel

// One set for each instruction set that this CPU supports, widest first.
std::span<const CopyFunctions> get_copy_function_sets();

}  // namespace dunlin
