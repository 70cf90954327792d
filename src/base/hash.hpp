#pragma once

#include <cstdint>
#include <string_view>

namespace dunlin {

// FNV-1a. Unlike std::hash it gives the same value in every process and build.
constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace dunlin
