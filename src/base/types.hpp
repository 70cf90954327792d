#pragma once

#include <cstddef>
#include <cstdint>

namespace dunlin {

using Rank = int;  // within a group
using Tag = int;
using Count = std::int64_t;  // elements
using Aint = std::int64_t;   // an address, or a signed distance in bytes
using Bytes = std::size_t;

// An index into this process's process table: the job's ranks in order, then those of connected
// jobs.
enum class Proc : std::uint32_t {};
constexpr std::uint32_t to_index(Proc proc) { return static_cast<std::uint32_t>(proc); }

// The core's special values. Each ABI translates its own.
constexpr Rank any_source = -1;
constexpr Rank proc_null = -3;
constexpr Rank root_self = -4;  // MPI_ROOT
constexpr Tag any_tag = -2;
constexpr Tag tag_upper_bound = INT32_MAX;
constexpr int undefined = -32766;

enum class ThreadLevel { single, funneled, serialized, multiple };

constexpr Bytes cache_line_bytes = 64;
// The separation that avoids false sharing, also on CPUs that prefetch cache lines in pairs.
constexpr Bytes false_sharing_size = 128;

constexpr Bytes operator""_KiB(unsigned long long n) { return n << 10; }
constexpr Bytes operator""_MiB(unsigned long long n) { return n << 20; }
constexpr Bytes operator""_GiB(unsigned long long n) { return n << 30; }

constexpr Bytes divide_round_up(Bytes n, Bytes unit) { return (n + unit - 1) / unit; }
constexpr Bytes round_up(Bytes n, Bytes unit) { return divide_round_up(n, unit) * unit; }

}  // namespace dunlin
