#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "engine/tuning.hpp"
#include "transport/capabilities.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin {

// How many medium-sized messages to one local peer use rendezvous although they could be eager.
// Only rendezvous allows a single copy, which is faster on some CPUs. So after the first messages
// of a size class the sender tries a few, and each CTS sets the remaining budget. No `size` may
// exceed `transport::max_eager_bytes`.
class RendezvousBudget {
 public:
  bool has_budget(Bytes size) const { return size_classes_[get_index(size)].rendezvous_count > 0; }
  void set_budget(Bytes size, std::uint16_t rendezvous_count) {
    size_classes_[get_index(size)].rendezvous_count = rendezvous_count;
  }

  void record_rendezvous(Bytes size) {
    if (has_budget(size)) --size_classes_[get_index(size)].rendezvous_count;
  }
  void record_eager(Bytes size) {
    SizeClass& size_class = size_classes_[get_index(size)];
    if (size_class.eager_countdown > 0 && --size_class.eager_countdown == 0) {
      size_class.rendezvous_count = engine_tuning::calibration_rendezvous_count;
    }
  }

 private:
  struct SizeClass {
    std::uint16_t eager_countdown = engine_tuning::eager_count_before_calibration;
    std::uint16_t rendezvous_count = 0;
  };

  static constexpr int max_index =
      CopyMethodTuner::get_size_class_index(transport::max_eager_bytes);
  static constexpr int get_index(Bytes size) {
    return std::min(CopyMethodTuner::get_size_class_index(size), max_index);
  }

  std::array<SizeClass, max_index + 1> size_classes_;
};

}  // namespace dunlin
