#pragma once

#include <array>
#include <memory>

#include "coll/mismatch/signature.hpp"
#include "coll/shm/shm_layout.hpp"
#include "coll/tuning.hpp"
#include "memory/unpack_fragment.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin::coll {

// Decides for each collective and size class whether the ranks invert the default of a TunedChoice.
// One rank times the calls, and publishes its choices so that all try the same. Readers follow
// whatever each writer did, so a stale choice does no harm.
class CallTuner {
 public:
  CallTuner(ShmHeader& header, int rank_count, bool is_oversubscribed, bool is_measuring_rank)
      : header_(header),
        rank_count_(rank_count),
        is_oversubscribed_(is_oversubscribed),
        is_measuring_rank_(is_measuring_rank) {}

  // Returns whether this rank must report the call's times.
  bool begin_call(const Signature& signature) {
    is_inverted_ = {};
    store_mode_ = StoreMode::by_size;
    return signature.bytes >= tuning::min_exported_bytes &&
           signature.bytes != Signature::unknown_bytes && begin_large_call(signature);
  }
  void record_call(os::Nanoseconds start_time, os::Nanoseconds end_time);

  // For the current call.
  bool inverts_default(TunedChoice choice) const {
    return is_inverted_[std::to_underlying(choice)];
  }
  StoreMode get_store_mode() const { return store_mode_; }

 private:
  using ChoiceTuners = std::array<ChoiceTuner, tuned_choice_count>;
  using SizeClasses = std::array<ChoiceTuners, CopyMethodTuner::size_class_count>;

  bool begin_large_call(const Signature& signature);
  Bytes get_gathered_bytes() const;
  bool is_tuned(TunedChoice choice) const;
  std::atomic<std::uint16_t>& get_mask(TunedChoice choice) const;
  int get_size_class() const { return CopyMethodTuner::get_size_class_index(signature_.bytes); }

  ShmHeader& header_;
  const int rank_count_;
  const bool is_oversubscribed_;
  const bool is_measuring_rank_;
  Signature signature_;
  std::array<bool, tuned_choice_count> is_inverted_{};
  StoreMode store_mode_ = StoreMode::by_size;
  std::array<std::unique_ptr<SizeClasses>, kind_count> tuners_;
};

}  // namespace dunlin::coll
