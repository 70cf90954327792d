#pragma once

#include <memory>

#include "base/intrusive_list.hpp"
#include "base/pool.hpp"
#include "engine/protocol/packets.hpp"
#include "memory/shared_chunk_counter.hpp"
#include "transport/channel.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin {

class Request;
struct Connection;

// One end of a rendezvous message, from its RTS or CTS until its request completes.
struct RendezvousState : ListNode<RendezvousState>, Pooled {
  RendezvousState(Request& request, Connection& connection);
  RendezvousState(const RendezvousState&) = delete;
  RendezvousState& operator=(const RendezvousState&) = delete;
  ~RendezvousState();

  void move_to(IntrusiveList<RendezvousState>* new_queue) {
    if (queue) queue->remove(*this);
    queue = new_queue;
    if (queue) queue->push_back(*this);
  }

  Request& request;
  Connection& connection;
  IntrusiveList<RendezvousState>* queue = nullptr;  // where it waits for its next step
  Bytes size = 0;                                   // that the receiver accepts
  packet::RequestId peer_request = 0;

  // Pipelined copy.
  transport::Channel::Pipeline pipeline;  // the sender's
  Bytes received_bytes = 0;

  // Single copy.
  MemoryHandle peer_memory;
  SharedChunkCounter* chunk_counter = nullptr;
  std::uint32_t generation = 0;
  std::unique_ptr<device::ExportedView> peer_view;  // in place of `peer_memory`, between devices

  // RDMA.
  std::uint32_t rts_payload_bytes = 0;
  std::unique_ptr<transport::Registration> registration;  // of this end's buffer
  bool is_operation_in_flight = false;  // this end has started a read, a write or a device copy

  // The receiver's measurement for its CopyMethodTuner.
  CopyMethod method = CopyMethod::pipelined;
  bool is_mapped = false;
  os::Nanoseconds start_time = 0;     // 0 if the duration would not measure `method`
  os::Nanoseconds copy_duration = 0;  // of both ends; estimated only when oversubscribed
};

}  // namespace dunlin
