#include "memory/tuned_copy.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/per_thread.hpp"
#include "memory/copy_kernel_tuner.hpp"
#include "os/clock.hpp"

namespace dunlin {
namespace {

constexpr int size_class_count = 3;  // each is four times the previous; the last has no limit

// How the destination's offset in its page relates to the source's.
enum AlignmentClass { same_line_offset, slightly_ahead, other_alignment, alignment_class_count };

// A store that is slightly ahead of a load, modulo 4 KiB, looks like a dependency. On AMD family
// 25, `rep movsb` then takes ten times as long.
AlignmentClass classify_alignment(const std::byte* destination, const std::byte* source) {
  const Bytes distance = (std::bit_cast<Bytes>(destination) - std::bit_cast<Bytes>(source)) % 4_KiB;
  if (distance % cache_line_bytes == 0) return same_line_offset;
  return distance < cache_line_bytes ? slightly_ahead : other_alignment;
}

struct TunerTable {
  CopyFunction get_function(CopyKernel kernel) const {
    return functions[std::to_underlying(kernel)];
  }

  const CopyFunctions& functions = get_copy_function_sets().front();
  std::array<std::array<std::array<CopyKernelTuner, alignment_class_count>, size_class_count>,
             copy_target_count>
      tuners;
};

// A kernel returns while its last stores are still buffered.
os::Nanoseconds get_time_after_stores() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return os::get_monotonic_time();
}

}  // namespace

void copy_with_tuned_kernel(CopyTarget target, std::byte* destination, const std::byte* source,
                            Bytes size) {
  TunerTable& table = PerThread<TunerTable>::get();
  const int size_class =
      std::min((std::bit_width(size / min_tuned_copy_bytes) - 1) / 2, size_class_count - 1);
  CopyKernelTuner& tuner =
      table.tuners[std::to_underlying(target)][size_class][classify_alignment(destination, source)];
  // A sample has a bounded size, so that one slow kernel cannot delay a very large copy.
  while (tuner.is_measuring() && size >= min_tuned_copy_bytes) {
    const Bytes sample_bytes = size < 2 * max_copy_sample_bytes ? size : max_copy_sample_bytes;
    const os::Nanoseconds start_time = get_time_after_stores();
    table.get_function(tuner.get_kernel())(destination, source, sample_bytes);
    tuner.record_sample(target, sample_bytes, get_time_after_stores() - start_time);
    destination += sample_bytes;
    source += sample_bytes;
    size -= sample_bytes;
  }
  if (size == 0) return;
  table.get_function(tuner.get_kernel())(destination, source, size);
  tuner.record_untimed_copy(size);
}

void copy_non_temporal(std::byte* destination, const std::byte* source, Bytes size) {
  PerThread<TunerTable>::get().get_function(CopyKernel::non_temporal)(destination, source, size);
}

}  // namespace dunlin
