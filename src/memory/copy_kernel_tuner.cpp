#include "memory/copy_kernel_tuner.hpp"

#include <algorithm>
#include <utility>

namespace dunlin {
namespace {

// Non-temporal stores to a local buffer only move the cost to the program that reads it.
CopyKernel get_next_kernel(CopyTarget target, CopyKernel kernel) {
  const int kernel_count = target == CopyTarget::shared
                               ? copy_kernel_count
                               : std::to_underlying(CopyKernel::prefetching);
  return static_cast<CopyKernel>((std::to_underlying(kernel) + 1) % kernel_count);
}

}  // namespace

void CopyKernelTuner::record_sample(CopyTarget target, Bytes size, os::Nanoseconds duration) {
  const float penalty = measured_kernel_ == CopyKernel::non_temporal ? non_temporal_penalty : 1;
  samples_[sample_count_++] = penalty * static_cast<float>(duration) / static_cast<float>(size);
  if (sample_count_ == copy_sample_count) {
    // The median ignores preemptions and page faults.
    std::ranges::sort(samples_);
    finish_kernel(target, samples_[copy_sample_count / 2]);
  } else if (const float time = std::min(samples_[0], samples_[1]);
             sample_count_ == 2 && measured_kernel_ != current_kernel_ &&
             time > copy_early_exit_ratio * best_time_per_byte_) {
    finish_kernel(target, time);
  }
}

void CopyKernelTuner::finish_kernel(CopyTarget target, float time_per_byte) {
  sample_count_ = 0;
  const bool is_current = measured_kernel_ == current_kernel_;
  if (is_current || time_per_byte < best_time_per_byte_) {
    best_kernel_ = measured_kernel_;
    best_time_per_byte_ = is_current ? time_per_byte / copy_switch_ratio : time_per_byte;
  }
  measured_kernel_ = get_next_kernel(target, measured_kernel_);
  if (measured_kernel_ != current_kernel_) return;

  next_backoff_count_ = best_kernel_ == current_kernel_
                            ? std::min(2 * next_backoff_count_, max_copy_backoff_count)
                            : min_copy_backoff_count;
  backoff_count_ = next_backoff_count_;
  measured_kernel_ = current_kernel_ = best_kernel_;
}

}  // namespace dunlin
