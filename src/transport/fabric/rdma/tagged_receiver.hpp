// Receives rendezvous messages as tagged messages, on a provider that caches the registrations that
// it makes itself, but none that Dunlin requests.
//
// Tags are allocated like addresses: a buffer gets one for each of its bytes, and each chunk is
// sent with the tag of its first byte. So the sender splits a message exactly as for RDMA writes.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "transport/fabric/connection/rail_set.hpp"

namespace dunlin::fabric {

class TaggedReceiver {
  struct Receive;

 public:
  // The receives of one message. Destroying it cancels those that have not completed.
  class Transfer {
   public:
    Transfer(TaggedReceiver& receiver, Peer& source) : receiver_(receiver), source_(source) {}
    Transfer(const Transfer&) = delete;
    Transfer& operator=(const Transfer&) = delete;
    ~Transfer();

    // Posts the receives for `buffer`. Returns the tag of its first byte.
    std::uint64_t add_stripe(Rail& rail, std::span<std::byte> buffer);
    bool is_complete() const { return pending_bytes_ == 0; }

    std::function<void()> on_complete;  // may destroy the Transfer

   private:
    friend TaggedReceiver;

    TaggedReceiver& receiver_;
    Peer& source_;
    std::set<Receive*> receives_;
    Bytes pending_bytes_ = 0;
  };

  explicit TaggedReceiver(RailSet& rail_set);

  bool has_work() const { return !completed_.empty() || !unposted_.empty(); }
  // Posts the receives that the provider had rejected, and finishes the completed ones.
  void advance_receives();

 private:
  void finish_receive(std::unique_ptr<Receive> receive);

  RailSet& rail_set_;
  std::uint64_t next_tag_;
  IntrusiveList<WorkRequest> unposted_;
  IntrusiveList<WorkRequest> completed_;
};

}  // namespace dunlin::fabric
