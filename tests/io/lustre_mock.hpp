// Replaces system calls of the program that links it, so that some directories appear to be on
// Lustre. Only the process that creates a file knows its layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace dunlin::test::lustre_mock {

// A path that contains this is on Lustre.
constexpr std::string_view directory_name = "dunlin-lustre-mock";
constexpr std::uint32_t default_stripe_bytes = 1 << 20;
constexpr std::uint16_t default_stripe_count = 1;
constexpr std::uint16_t target_count = 4;

// Whether LL_IOC_LOV_SETSTRIPE fails with EACCES, as if the administrator had restricted it.
extern bool is_striping_restricted;
// The offset and size of each write of this process to a file on Lustre.
extern std::vector<std::pair<std::size_t, std::size_t>> writes;

}  // namespace dunlin::test::lustre_mock
