#pragma once

#include <array>

#include "memory/copy_kernels.hpp"
#include "memory/tuned_copy.hpp"
#include "os/clock.hpp"

namespace dunlin {

// Selects the kernel for one class of copies by timing the program's own. A measurement round times
// a few copies with each kernel, the current one first. Rounds recur, since threads move between
// cores and programs change how they use their buffers.
class CopyKernelTuner {
 public:
  // Whether the next copy must be timed.
  bool is_measuring() const { return backoff_count_ <= 0; }
  // The kernel of the next copy.
  CopyKernel get_kernel() const { return is_measuring() ? measured_kernel_ : current_kernel_; }

  void record_untimed_copy(Bytes size) {
    backoff_count_ -= static_cast<int>(1 + size / (2 * max_copy_sample_bytes));
  }
  void record_sample(CopyTarget target, Bytes size, os::Nanoseconds duration);

 private:
  void finish_kernel(CopyTarget target, float time_per_byte);

  int backoff_count_ = initial_copy_backoff_count;
  CopyKernel current_kernel_ = CopyKernel::vector;
  CopyKernel measured_kernel_ = CopyKernel::vector;
  CopyKernel best_kernel_ = CopyKernel::vector;  // of this round
  int sample_count_ = 0;
  int next_backoff_count_ = min_copy_backoff_count;
  float best_time_per_byte_ = 0;
  std::array<float, copy_sample_count> samples_{};
};

}  // namespace dunlin
