#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/types.hpp"

namespace dunlin::coll {

// One rank's share of the staging memory of a two-rank context. A published range passes to its
// reader, which publishes there next: reading has brought the cache lines to its core, so they
// cross between the cores once for each use instead of twice. Between distant cores of AMD family
// 25, that halves the time of a 32 KiB allreduce.
class PairBufferPool {
 public:
  static constexpr Bytes block_bytes = 8_KiB;
  static constexpr int block_count = 64;
  static constexpr Bytes total_bytes = block_count * block_bytes;

  PairBufferPool() = default;
  explicit PairBufferPool(int local_rank)
      : owned_mask_(make_mask(local_rank * block_count / 2, block_count / 2)) {}

  // Returns the offset of `size` bytes, which is less than half of `total_bytes`. A later chunk of
  // a call follows the previous one if it can, so hardware prefetching continues across chunks.
  std::optional<Bytes> try_allocate(Bytes size, bool is_later_chunk) {
    const int count = count_blocks(size);
    std::uint64_t start_mask = owned_mask_;
    for (int shift = 1; shift < count; ++shift) start_mask &= owned_mask_ >> shift;
    if (start_mask == 0) return {};
    const int preferred = is_later_chunk ? next_block_ : last_read_block_;
    const int first =
        (preferred + std::countr_zero(std::rotr(start_mask, preferred))) % block_count;
    owned_mask_ &= ~make_mask(first, count);
    next_block_ = (first + count) % block_count;
    return first * block_bytes;
  }

  // Takes ownership of a range that the other rank has published, and this one has read.
  void adopt_range(Bytes offset, Bytes size, bool is_later_chunk) {
    const int first = static_cast<int>(offset / block_bytes);
    owned_mask_ |= make_mask(first, count_blocks(size));
    if (!is_later_chunk) last_read_block_ = first;
  }

 private:
  static int count_blocks(Bytes size) {
    return static_cast<int>(divide_round_up(size, block_bytes));
  }
  static constexpr std::uint64_t make_mask(int first, int count) {
    return ((std::uint64_t{1} << count) - 1) << first;
  }

  std::uint64_t owned_mask_ = 0;
  int next_block_ = 0;       // after the last range that this rank allocated
  int last_read_block_ = 0;  // where the other rank's last call began
};

}  // namespace dunlin::coll
