#include "memory/choice_tuner.hpp"

#include <algorithm>
#include <utility>

namespace dunlin {
namespace {

using Times = std::array<float, choice_timed_count>;

// Samples count in pairs, since many loops alternate between two operations.
static_assert(choice_timed_count == 4);
float get_pair_mean(const Times& times, int pair) {
  return (times[2 * pair] + times[2 * pair + 1]) / 2;
}

// The faster pair, since a preemption only adds time.
float estimate_time(const Times& times, int sample_count = choice_timed_count) {
  if (sample_count == 1) return times[0];
  return std::min(get_pair_mean(times, 0), get_pair_mean(times, sample_count / 2 - 1));
}

bool is_short_loop(const Times& durations, const Times& periods) {
  const float period = estimate_time(periods);
  return period > 0 && period < max_period_ratio * estimate_time(durations) &&
         std::max(get_pair_mean(periods, 0), get_pair_mean(periods, 1)) <
             max_period_spread * period;
}

}  // namespace

void ChoiceTuner::inherit_choice(bool is_alternative) {
  is_alternative_current_ = is_alternative;
  backoff_count_ = inherited_backoff_count;
}

void ChoiceTuner::record_sample(const Sample& sample) {
  const auto size = static_cast<float>(sample.size);
  const float period =
      static_cast<float>(sample.end_time - std::exchange(last_end_time_, sample.end_time)) / size;
  const float duration = static_cast<float>(sample.duration) / size;
  if (sample.is_alternative != selects_alternative()) return;  // it began before the method changed
  const int round_index = index_++ - backoff_count_;
  if (round_index < 0) return detect_change(duration);
  const int sample_index = round_index % operations_per_method - choice_warmup_count;
  if (sample_index < 0) return;
  const bool is_candidate = round_index >= operations_per_method;
  Measurement& measurement = is_candidate ? candidate_ : current_;
  measurement.durations[sample_index] = duration;
  measurement.periods[sample_index] = period;
  if (!is_candidate) return;
  const std::optional<float> ratio =
      compute_time_ratio(sample_index + 1, sample.is_duration_comparable);
  if (ratio && (sample_index + 1 == choice_timed_count || *ratio >= choice_early_exit_ratio))
    finish_round(*ratio);
}

void ChoiceTuner::detect_change(float duration) {
  const bool deviates =
      reference_duration_ > 0 && (duration > choice_change_ratio * reference_duration_ ||
                                  reference_duration_ > choice_change_ratio * duration);
  deviation_count_ = deviates ? deviation_count_ + 1 : 0;
  if (deviation_count_ < choice_deviation_count || index_ < min_change_backoff_count) return;
  backoff_count_ = index_ = min_choice_backoff_count;
}

// The candidate's time over the current method's. Empty if that needs another sample.
std::optional<float> ChoiceTuner::compute_time_ratio(int sample_count,
                                                     bool is_duration_comparable) const {
  if (is_short_loop(current_.durations, current_.periods)) {
    if (sample_count == 1) return {};
    return estimate_time(candidate_.periods, sample_count) / estimate_time(current_.periods);
  }
  // With nothing to compare, the default method wins.
  if (!is_duration_comparable) return is_alternative_current_ ? 0 : choice_early_exit_ratio;
  return estimate_time(candidate_.durations, sample_count) / estimate_time(current_.durations);
}

void ChoiceTuner::finish_round(float time_ratio) {
  const bool has_won = time_ratio * choice_switch_ratio < 1;
  // One preemption can decide a round, so the candidate must win two in a row.
  const bool has_won_twice = has_won && has_candidate_won_;
  has_candidate_won_ = has_won && !has_won_twice;
  is_alternative_current_ = is_alternative_current_ != has_won_twice;
  reference_duration_ = estimate_time((has_won_twice ? candidate_ : current_).durations);
  const float backoff_count =
      std::max(inverse_measurement_overhead * operations_per_method * (time_ratio - 1),
               2.0F * static_cast<float>(backoff_count_));
  backoff_count_ = has_won_twice ? min_choice_backoff_count
                   : has_won
                       ? 0
                       : static_cast<int>(std::clamp<float>(backoff_count, min_choice_backoff_count,
                                                            max_choice_backoff_count));
  index_ = 0;
}

}  // namespace dunlin
