#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "os/clock.hpp"
#include "part/ready_flag.hpp"
#include "part/tuning.hpp"

namespace dunlin::part {

// Finds ranges of fragments that are ready and not yet taken. Not thread-safe. Taking the range
// around a known fragment is linear in its length; a scan is linear in the outstanding fragments.
class ReadyFlagScanner {
 public:
  ReadyFlagScanner() = default;
  explicit ReadyFlagScanner(Range fragments)
      : fragments_(fragments), first_outstanding_(fragments.end), taken_tags_(fragments.size()) {}

  void start_round(Round round, const ReadyFlag* ready_flags) {
    ready_flags_ = ready_flags;
    round_tag_ = get_round_tag(round);
    first_outstanding_ = fragments_.begin;
  }
  bool is_finished() const { return first_outstanding_ == fragments_.end; }
  // Starts at the first fragment not taken.
  Range get_outstanding() const { return {first_outstanding_, fragments_.end}; }

  // Takes the range around the first ready fragment in `candidates`. It is empty if there is none.
  Range take_ready(Range candidates) {
    std::size_t fragment = std::max(candidates.begin, first_outstanding_);
    const std::size_t limit = std::min(candidates.end, fragments_.end);
    while (fragment < limit && !is_newly_ready(fragment)) ++fragment;
    if (fragment >= limit) return {};
    Range range{fragment, fragment + 1};
    while (range.begin > first_outstanding_ && is_newly_ready(range.begin - 1)) --range.begin;
    while (range.end < fragments_.end && is_newly_ready(range.end)) ++range.end;
    return mark_taken(range);
  }

  // The same for fragments known to be ready. Reads no flags, and stays within `candidates`.
  Range take_known_ready(Range candidates) {
    const auto limit = get_taken_entry(candidates.end);
    const auto first = std::find_if(
        get_taken_entry(std::clamp(first_outstanding_, candidates.begin, candidates.end)), limit,
        [&](std::uint8_t taken) { return taken != round_tag_; });
    if (first == limit) return {};
    const auto* last = static_cast<std::uint8_t*>(std::memchr(&*first, round_tag_, limit - first));
    const std::size_t begin = candidates.end - (limit - first);
    return mark_taken({begin, last ? begin + (last - &*first) : candidates.end});
  }

  // Every fragment must be taken in every round, or its tag could match again after a wraparound.
  void take_all() { mark_taken(fragments_); }

  // Rate-limits scans, so that they take a small share of the time for any fragment count, and
  // rarely take the flags' cache lines from the thread that sets them.
  bool is_scan_due() {
    const os::Nanoseconds now = os::get_monotonic_time();
    if (now < next_scan_time_) return false;
    const bool was_postponed = next_scan_time_ == 0;
    next_scan_time_ =
        now + tuning::min_scan_interval +
        tuning::scan_interval_per_fragment * static_cast<os::Nanoseconds>(get_outstanding().size());
    return !was_postponed;
  }
  void postpone_scan() { next_scan_time_ = 0; }

 private:
  std::vector<std::uint8_t>::iterator get_taken_entry(std::size_t fragment) {
    return taken_tags_.begin() + static_cast<std::ptrdiff_t>(fragment - fragments_.begin);
  }
  bool is_newly_ready(std::size_t fragment) {
    return *get_taken_entry(fragment) != round_tag_ &&
           ready_flags_[fragment].load(std::memory_order_acquire) == round_tag_;
  }
  Range mark_taken(Range range) {
    std::fill(get_taken_entry(range.begin), get_taken_entry(range.end), round_tag_);
    if (range.begin == first_outstanding_) {
      first_outstanding_ = range.end;
      while (!is_finished() && *get_taken_entry(first_outstanding_) == round_tag_) {
        ++first_outstanding_;
      }
    }
    return range;
  }

  Range fragments_;
  std::size_t first_outstanding_ = 0;
  std::vector<std::uint8_t> taken_tags_;
  const ReadyFlag* ready_flags_ = nullptr;
  std::uint8_t round_tag_ = 0;
  os::Nanoseconds next_scan_time_ = 0;
};

}  // namespace dunlin::part
