// The tuned constants of the choice between single copy and copy-in/copy-out.
#pragma once

#include "base/types.hpp"

namespace dunlin::copy_tuning {

// Point-to-point transfers are measured in power-of-two size classes. The first ends at this size.
constexpr Bytes first_size_class_bytes = 32_KiB;
// A single copy leaves part of the data in the sender's cache, which costs the program time later.
constexpr float single_copy_penalty = 1.15F;
// From this size on a measurement is expensive, so a new size class inherits a smaller one's
// result.
constexpr Bytes min_inheriting_bytes = 1_MiB;

// The relative cost of CMA differs fivefold between CPU vendors, so collectives calibrate it. They
// read this many chunks, alternately by CMA and by loads.
constexpr Bytes calibration_chunk_bytes = 64_KiB;
constexpr int calibration_chunk_count = 4;

// Two copies that overlap with the program are faster than one by the kernel, by up to 1.6 times on
// AMD family 25. The staging area is as large as the message, so this bounds its memory.
constexpr Bytes max_staged_partitioned_bytes = 16_MiB;

}  // namespace dunlin::copy_tuning
