#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "memory/tuning.hpp"
#include "os/clock.hpp"

namespace dunlin {

// Chooses between a default and an alternative method for one class of operations, by timing the
// program's own. A round is a backoff, then some operations with the current method, and then as
// many with the other, the candidate. A round also starts when the current method's time changes.
//
// A method can be fast and leave the data where the program is slow to reach it. So if the program
// repeats the operation in a steady, short loop, the loop's period decides. Otherwise the
// operations' durations do.
class ChoiceTuner {
 public:
  struct Sample {
    bool is_alternative;
    Bytes size;
    os::Nanoseconds duration;
    os::Nanoseconds end_time = 0;  // 0 if the period says nothing
    bool is_duration_comparable = true;
  };

  // For the next operation.
  bool selects_alternative() const {
    return is_alternative_current_ != (index_ >= backoff_count_ + operations_per_method);
  }
  // Empty until a round has completed.
  std::optional<bool> is_alternative_best() const {
    return backoff_count_ > 0 || is_alternative_current_ ? std::optional(is_alternative_current_)
                                                         : std::nullopt;
  }
  bool is_unused() const { return index_ == 0 && backoff_count_ == 0; }
  // Starts with the result of another class, and a backoff.
  void inherit_choice(bool is_alternative);

  // Call it for each operation.
  void record_sample(const Sample& sample);
  bool is_measuring() const { return index_ >= backoff_count_; }

 private:
  static constexpr int operations_per_method = choice_warmup_count + choice_timed_count;

  // Times per byte.
  struct Measurement {
    std::array<float, choice_timed_count> durations{};
    std::array<float, choice_timed_count> periods{};
  };

  void detect_change(float duration);
  std::optional<float> compute_time_ratio(int sample_count, bool is_duration_comparable) const;
  void finish_round(float time_ratio);

  bool is_alternative_current_ = false;
  bool has_candidate_won_ = false;  // the last round
  int backoff_count_ = 0;
  int index_ = 0;  // of the next operation, in its round
  int deviation_count_ = 0;
  float reference_duration_ = 0;  // of the current method, when it was chosen
  os::Nanoseconds last_end_time_ = 0;
  Measurement current_;
  Measurement candidate_;
};

}  // namespace dunlin
