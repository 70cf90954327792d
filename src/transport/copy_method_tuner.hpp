#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "base/config.hpp"
#include "datatype/buffer.hpp"
#include "memory/choice_tuner.hpp"
#include "os/clock.hpp"
#include "transport/shm/single_copy/remote_access.hpp"
#include "transport/tuning.hpp"

namespace dunlin {

// Selects single copy or copy-in/copy-out for every large transfer within a node.
//
// An instance serves the point-to-point messages from one local peer. The faster method depends on
// the CPU, on where the two ranks run and on whether the program touches its data. So each size
// class has a ChoiceTuner.
// The static members serve the operations that must decide before any data moves.
class CopyMethodTuner {
 public:
  struct Selection {
    CopyMethod method;
    const char* reason;
  };

  // DUNLIN_COPY. The point-to-point members below do not apply it.
  static std::optional<CopyMethod> get_forced_method() { return get_config().forced_copy_method; }
  static bool is_single_copy_allowed() { return get_forced_method() != CopyMethod::pipelined; }

  static constexpr int size_class_count = 12;
  static constexpr int get_size_class_index(Bytes size) {
    return std::min(std::bit_width(size / copy_tuning::first_size_class_bytes),
                    size_class_count - 1);
  }
  CopyMethod select_method(Bytes size, bool is_mapped);
  // The faster method for memory that is not mapped, once a measurement round has completed.
  std::optional<CopyMethod> get_best_method(Bytes size);
  void record_transfer(Bytes size, bool is_mapped, CopyMethod method, os::Nanoseconds duration,
                       os::Nanoseconds end_time = 0);

  // The forced or calibrated method of collectives, if any. All ranks must use the same, so one
  // reads it when it sets up a communicator's shared memory, and sends it to the others.
  static std::optional<CopyMethod> get_collective_method();
  static void set_collective_method(CopyMethod calibrated_method);
  // Times reads of `sample`, which `writer` has just written in its shared heap.
  static CopyMethod calibrate(shm::RemoteAccess& writer, const MemoryHandle& sample);
  static constexpr Bytes calibration_sample_bytes =
      copy_tuning::calibration_chunk_count * copy_tuning::calibration_chunk_bytes;

  static Selection select_partitioned_method(const ConstBuffer& send_buffer);

  // For a put or get on memory that is not mapped. Active messages are faster while the target
  // polls, and for noncontiguous data, since CMA costs about as much for a block as for a page.
  static CopyMethod select_rma_method(bool is_contiguous, bool is_target_polling) {
    return is_contiguous && !is_target_polling ? CopyMethod::single_copy : CopyMethod::pipelined;
  }

 private:
  // Its alternative is the single copy.
  ChoiceTuner& get_size_class(Bytes size, bool is_mapped);

  std::array<std::array<ChoiceTuner, size_class_count>, 2> size_classes_;
};

}  // namespace dunlin
