#pragma once

#include "transport/shm/segment/heap.hpp"
#include "transport/shm/single_copy/remote_access.hpp"

namespace dunlin::shm {

// Initializes this process's `control_block`, after which local peers can access its memory.
void publish_control_block(RankControlBlock& control_block, int segment_fd, const cpu_set_t& cpus);

// A process that shares a segment with this one, possibly this process itself. Thread-safe.
class LocalPeer : public RemoteAccess {
 public:
  LocalPeer(SharedSegment& segment, int local_index)
      : RemoteAccess(segment, segment.get_control_block(local_index)), local_index_(local_index) {}

  int get_local_index() const { return local_index_; }

  // Call after each store that the peer may be waiting for. The peer need not have started.
  void notify_waiters() const { get_control_block().wakeup_event.notify_waiters(); }

  // Whether the peer has finalized MPI and not reinitialized it.
  bool is_finalized() const {
    return get_control_block().is_finalized.load(std::memory_order_acquire);
  }

 private:
  int local_index_;
};

}  // namespace dunlin::shm
