#include "coll/shm/call_tuner.hpp"

#include <algorithm>

namespace dunlin::coll {
namespace {

// In order of priority.
constexpr std::array tuned_choices{TunedChoice::store_mode, TunedChoice::export_buffer};

}  // namespace

bool CallTuner::begin_large_call(const Signature& signature) {
  signature_ = signature;
  bool is_any_tuned = false;
  for (const TunedChoice choice : tuned_choices) {
    if (!is_tuned(choice)) continue;
    is_any_tuned = true;
    is_inverted_[std::to_underlying(choice)] =
        (get_mask(choice).load(std::memory_order_relaxed) >> get_size_class() & 1) != 0;
  }
  if (exceeds_last_level_cache(get_gathered_bytes()) != inverts_default(TunedChoice::store_mode)) {
    store_mode_ = StoreMode::non_temporal;
  }
  return is_measuring_rank_ && is_any_tuned;
}

// The output of a rank that receives a block from each, or 0 in other collectives.
Bytes CallTuner::get_gathered_bytes() const {
  switch (signature_.kind) {
    case Kind::gather:
    case Kind::allgather:
    case Kind::alltoall:
      return rank_count_ * signature_.bytes;
    case Kind::allgatherv:
      return signature_.bytes;
    default:
      return 0;
  }
}

// Whether the buffers of all ranks stay in the last-level cache depends on who else uses it, so the
// store mode is measured. Oversubscribed, the period of a few calls shows only when this rank was
// scheduled, unless each call is long and waits for all ranks.
bool CallTuner::is_tuned(TunedChoice choice) const {
  const bool is_large_exchange = signature_.kind != Kind::gather &&
                                 rank_count_ * get_gathered_bytes() >= min_non_temporal_bytes;
  return is_large_exchange || (choice == TunedChoice::export_buffer && !is_oversubscribed_);
}

std::atomic<std::uint16_t>& CallTuner::get_mask(TunedChoice choice) const {
  return header_.inverted_choice_masks[to_index(signature_.kind)][std::to_underlying(choice)];
}

// One rank's duration includes its waits for late ranks, so only the period can decide. While one
// choice is measured the other pauses, since it would change the times.
void CallTuner::record_call(os::Nanoseconds start_time, os::Nanoseconds end_time) {
  std::unique_ptr<SizeClasses>& size_classes = tuners_[to_index(signature_.kind)];
  if (!size_classes) size_classes = std::make_unique<SizeClasses>();
  const auto get_tuner = [&](TunedChoice choice) -> ChoiceTuner& {
    return (*size_classes)[get_size_class()][std::to_underlying(choice)];
  };
  const auto* measured_choice = std::ranges::find_if(tuned_choices, [&](TunedChoice choice) {
    return is_tuned(choice) && get_tuner(choice).is_measuring();
  });
  for (const TunedChoice choice : tuned_choices) {
    if (!is_tuned(choice) || (measured_choice != tuned_choices.end() && choice != *measured_choice))
      continue;
    ChoiceTuner& tuner = get_tuner(choice);
    const bool was_inverted = tuner.selects_alternative();
    tuner.record_sample({.is_alternative = was_inverted,
                         .size = signature_.bytes,
                         .duration = end_time - start_time,
                         .end_time = end_time,
                         .is_duration_comparable = false});
    if (tuner.selects_alternative() != was_inverted)
      get_mask(choice).fetch_xor(1U << get_size_class(), std::memory_order_relaxed);
  }
}

}  // namespace dunlin::coll
