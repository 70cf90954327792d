// Quantities as short text with a unit.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.hpp"

namespace dunlin::tool {

std::string format_duration(std::uint64_t nanoseconds);
std::string format_bytes(std::uint64_t bytes);
std::string format_size_range(Bytes min_bytes, Bytes max_bytes);
std::string format_percentage(std::uint64_t part, std::uint64_t total);

}  // namespace dunlin::tool
