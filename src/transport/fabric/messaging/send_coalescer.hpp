// Decides when a small packet is held, to be coalesced with later ones into one send.
// A packet is held only in a burst: it is at least the third to its peer since the last poll, and
// the interval since the previous one is shorter than the provider's last send. So nothing is held
// unless the provider is the bottleneck. When the last two bursts were fast and equally long, as
// in a halo exchange, the next is held from its first packet and sent with its last.
// The next poll sends held packets, at the latest the progress thread's. A program that computes
// after its bursts would incur that delay each time, so a long delay suspends coalescing.
#pragma once

#include <algorithm>
#include <cstdint>

#include "os/clock.hpp"
#include "transport/fabric/connection/peer.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {

class SendCoalescer {
 public:
  // Returns true if no other packet is likely to follow, so that it is sent without reading the
  // clock.
  bool count_packet_and_test_alone(SendBurst& burst) const {
    if (burst.poll_index != poll_count_) {
      burst = {.poll_index = poll_count_,
               .send_duration = burst.send_duration,
               .previous_packet_count = burst.packet_count,
               .is_fast = true,
               .is_predicted = burst.is_fast && burst.packet_count == burst.previous_packet_count};
    }
    return ++burst.packet_count == 1 && burst.previous_packet_count < 2;
  }

  bool try_hold_packet(SendBurst& burst, os::Nanoseconds now) {
    const bool is_fast =
        burst.packet_count == 1 || now - burst.last_packet_time < burst.send_duration;
    burst.is_fast &= is_fast;
    const bool expects_more =
        burst.is_predicted && burst.packet_count <= burst.previous_packet_count
            ? burst.packet_count < burst.previous_packet_count
            : burst.packet_count > 2;
    if (!is_fast || !expects_more || now < resume_time_) return false;
    burst.last_packet_time = last_hold_time_ = now;
    if (flush_deadline_ == 0) flush_deadline_ = now + tuning::max_hold_factor * burst.send_duration;
    return true;
  }
  static void record_send(SendBurst& burst, os::Nanoseconds start_time, os::Nanoseconds end_time) {
    burst.last_packet_time = end_time;
    burst.send_duration = std::min(end_time - start_time, tuning::max_send_duration);
  }

  // A full datagram was sent. The duration of that send does not count as a gap in the burst.
  void record_full_datagram(SendBurst& burst, os::Nanoseconds now) {
    burst.last_packet_time = now;
    last_hold_time_ += std::min(now - last_hold_time_, tuning::max_harmless_delay);
  }

  bool is_holding() const { return flush_deadline_ != 0; }
  bool is_overdue(os::Nanoseconds now) const { return is_holding() && now >= flush_deadline_; }
  // All held packets are being sent.
  void record_flush(os::Nanoseconds now) {
    const os::Nanoseconds delay = now - last_hold_time_;
    if (delay > tuning::max_harmless_delay) {
      resume_time_ = now + std::min(tuning::suspension_factor * delay, tuning::max_suspension);
    }
    flush_deadline_ = 0;
  }
  void record_poll() { ++poll_count_; }

 private:
  std::uint64_t poll_count_ = 1;
  os::Nanoseconds flush_deadline_ = 0;
  os::Nanoseconds last_hold_time_ = 0;
  os::Nanoseconds resume_time_ = 0;
};

}  // namespace dunlin::fabric
