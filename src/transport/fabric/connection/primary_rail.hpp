// A rail that receives datagrams, and the buffers that it keeps posted for them.
#pragma once

#include <deque>
#include <span>

#include "transport/fabric/connection/fabric_context.hpp"
#include "transport/fabric/connection/peer.hpp"
#include "transport/fabric/provider/rail.hpp"

namespace dunlin::fabric {

class PrimaryRail;

// A posted buffer of `rail`, or else a heap-allocated copy of a datagram.
struct DatagramBuffer final : WorkRequest {
  DatagramBuffer(PrimaryRail* rail, Bytes capacity)
      : WorkRequest(Kind::datagram), rail(rail), memory(capacity) {}
  ssize_t try_post() override;
  void handle_completion(Bytes size) override { received_bytes = std::min(size, memory.size()); }
  std::span<const std::byte> get_datagram() const { return {memory.data(), received_bytes}; }

  PrimaryRail* const rail;
  RegisteredBuffer memory;
  Bytes received_bytes = 0;
};

// Returns a buffer to its rail, or frees a copy.
struct DatagramDeleter {
  void operator()(DatagramBuffer* buffer) const;
};
using DatagramPtr = std::unique_ptr<DatagramBuffer, DatagramDeleter>;

class PrimaryRail final : public Rail {
 public:
  PrimaryRail(const FabricContext& context, int nic, RailLock& lock);

  // Posts the free buffers, and adds more if `peer_count` needs them. The caller holds the lock.
  void post_receives(Bytes peer_count) {
    if (!unposted_.empty()) refill_receives(peer_count);
  }

 private:
  friend DatagramDeleter;

  Bytes get_target_buffer_count(Bytes peer_count) const;
  void refill_receives(Bytes peer_count);

  const Provider& provider_;
  std::deque<DatagramBuffer> buffers_;
  IntrusiveList<WorkRequest> unposted_;
};

// Posts the receives in `unposted`, until the provider accepts no more.
void post_receive_requests(IntrusiveList<WorkRequest>& unposted);

}  // namespace dunlin::fabric
