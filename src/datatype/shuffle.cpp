#include "datatype/shuffle.hpp"

#include <algorithm>

#include "base/pool.hpp"
#include "datatype/tuning.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace dunlin {
namespace {

constexpr Aint window_size = sizeof(Shuffle::Permutation);

struct StridedAccess {
  std::uint64_t mask;
  Aint step;
};

#if defined(__x86_64__)

bool can_permute() {
  return __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw");
}

[[gnu::target("avx512f,avx512bw,avx512vbmi")]] void permute_bytes(
    const Shuffle::Permutation& permutation, const std::byte* from, StridedAccess source,
    std::byte* to, StridedAccess target, Bytes window_count) {
  const __m512i indexes = _mm512_loadu_si512(permutation.data());
  const bool is_packing = source.step > target.step;
  for (; window_count; --window_count, from += source.step, to += target.step) {
    __builtin_prefetch((is_packing ? from : to) + datatype_tuning::shuffle_prefetch_bytes);
    const __m512i bytes = _mm512_maskz_loadu_epi8(source.mask, from);
    _mm512_mask_storeu_epi8(to, target.mask,
                            _mm512_maskz_permutexvar_epi8(target.mask, indexes, bytes));
  }
}

#else

bool can_permute() { return false; }
void permute_bytes(const Shuffle::Permutation&, const std::byte*, StridedAccess, std::byte*,
                   StridedAccess, Bytes) {
  __builtin_unreachable();
}

#endif

}  // namespace

void Shuffle::pack_windows(const std::byte* window, std::byte* packed, Bytes window_count) const {
  permute_bytes(gather, window, {window_mask, window_step}, packed, {packed_mask, packed_step},
                window_count);
}

void Shuffle::unpack_windows(std::byte* window, const std::byte* packed, Bytes window_count) const {
  permute_bytes(scatter, packed, {packed_mask, packed_step}, window, {window_mask, window_step},
                window_count);
}

std::shared_ptr<const Shuffle> plan_shuffle(const BlockList& block_list, Aint stride) {
  const Bytes span =
      static_cast<Bytes>(block_list.bounds.high) - static_cast<Bytes>(block_list.bounds.low);
  if (!block_list.is_flat() || stride <= 0 || span > window_size ||
      block_list.size() > window_size) {
    return {};
  }
  const Bytes repetition_count =
      std::min(1 + (window_size - span) / stride, window_size / block_list.size());
  if (repetition_count * block_list.get_node_count() < datatype_tuning::min_shuffled_block_count ||
      !can_permute()) {
    return {};
  }

  auto shuffle = make_pooled<Shuffle>();
  std::uint8_t packed = 0;
  for (Bytes k = 0; k < repetition_count; ++k) {
    for (std::size_t i = 0; i < block_list.get_node_count(); ++i) {
      const Bytes start = k * stride + (block_list.offsets[i] - block_list.bounds.low);
      for (Bytes window_index = start; window_index < start + block_list.get_node_size(i);
           ++window_index, ++packed) {
        shuffle->gather[packed] = window_index;
        shuffle->scatter[window_index] = packed;
        shuffle->window_mask |= std::uint64_t{1} << window_index;
        shuffle->packed_mask |= std::uint64_t{1} << packed;
      }
    }
  }
  shuffle->repetition_count = repetition_count;
  shuffle->window_step = repetition_count * stride;
  shuffle->packed_step = packed;
  return shuffle;
}

}  // namespace dunlin
