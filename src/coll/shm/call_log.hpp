#pragma once

#include <array>
#include <vector>

#include "coll/mismatch/signature.hpp"
#include "coll/shm/shm_layout.hpp"

namespace dunlin::coll {

// A consistent copy of a CallLogEntry.
struct CallLogSnapshot {
  SequenceNumber call = 0;
  std::uint32_t history_hash = 0;
  Signature signature;
  std::array<char, 40> name{};
};

// Writes this rank's most recent calls to shared memory, where other ranks read them to diagnose a
// mismatch.
class CallLog {
 public:
  explicit CallLog(RankControl& local_control) : local_control_(local_control) {}

  // `ticket` counts the calls in this context, and `name` is the entry point.
  [[gnu::always_inline]] void append(std::uint32_t ticket, SequenceNumber call_id,
                                     const Signature& signature, std::uint32_t signature_hash,
                                     const char* name) {
    history_hash_ = history_hash_ * 0x01000193 + (signature_hash | Signature::type_mask);
    const int index = static_cast<int>(ticket % RankControl::log_entry_count);
    CallLogEntry& entry = local_control_.log[index];
    entry.call.store(0, std::memory_order_relaxed);
    entry.bytes.store(signature.bytes, std::memory_order_release);
    entry.history_hash.store(history_hash_, std::memory_order_release);
    entry.root.store(signature.root, std::memory_order_release);
    entry.kind.store(signature.kind, std::memory_order_release);
    entry.type_hash.store(signature.type_hash, std::memory_order_release);
    entry.op.store(signature.op, std::memory_order_release);
    if (names_[index] != name) write_name(index, name);
    entry.call.store(call_id, std::memory_order_release);
  }

  // Returns an empty snapshot, with call 0, unless the log in `control` contains `call_id`.
  static CallLogSnapshot find_call(const RankControl& control, SequenceNumber call_id);
  // All calls in the log, oldest first.
  static std::vector<CallLogSnapshot> read_history(const RankControl& control);

 private:
  void write_name(int index, const char* name);

  RankControl& local_control_;
  std::uint32_t history_hash_ = 0;
  std::array<const char*, RankControl::log_entry_count> names_{};
};

}  // namespace dunlin::coll
