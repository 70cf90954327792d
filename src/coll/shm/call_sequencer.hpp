#pragma once

#include <atomic>
#include <cstdint>

#include "coll/shm/shm_layout.hpp"

namespace dunlin::coll {

using Step = std::uint32_t;

// Admits one rank's calls to a context one at a time, in the team's order, and maps the steps of
// the current call to sequence numbers.
class CallSequencer {
 public:
  static constexpr SequenceNumber get_first_step(std::uint64_t call_number) {
    return (call_number << step_bits) + 1;
  }

  std::uint32_t take_ticket() { return next_ticket_++; }
  bool is_serving(std::uint32_t ticket) const {
    return served_ticket_.load(std::memory_order_acquire) == ticket;
  }
  bool is_idle() const { return is_serving(next_ticket_); }
  std::uint32_t get_served_ticket() const { return served_ticket_.load(std::memory_order_relaxed); }

  void begin_call(std::uint64_t call_number) {
    call_base_ = call_number << step_bits;
    first_step_ = call_base_ + 1;
  }
  // Makes the step `step_count` the new step 0.
  void skip_steps(Step step_count) { first_step_ += step_count; }
  void end_call() { served_ticket_.store(get_served_ticket() + 1, std::memory_order_release); }

  SequenceNumber to_sequence_number(Step step) const { return first_step_ + step; }
  std::uint64_t get_call_number() const { return call_base_ >> step_bits; }
  // Precedes every step of the current call, and follows those of all earlier calls.
  SequenceNumber get_call_base() const { return call_base_; }
  // Identifies the current call in shared memory. Never 0.
  SequenceNumber get_call_id() const { return call_base_ + 1; }
  SequenceNumber get_last_step() const { return call_base_ + (SequenceNumber{1} << step_bits) - 1; }

 private:
  std::uint32_t next_ticket_ = 0;  // accessed only by the thread that starts a call
  // A release store transfers the entire context to the call that has this ticket.
  std::atomic<std::uint32_t> served_ticket_ = 0;
  SequenceNumber call_base_ = 0;
  SequenceNumber first_step_ = 0;
};

}  // namespace dunlin::coll
