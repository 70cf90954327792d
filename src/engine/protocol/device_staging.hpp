// Moves the messages of device buffers through the library's own memory, asynchronously:
//
//   a small send       is copied to pinned memory, and then sent as host data
//   a local send       that cannot be exported is packed into device memory that can
//   a pipelined send   is copied to pinned memory in chunks, ahead of its fragments
//   a receive          collects fragments in pinned chunks, and completes once all are copied
//
// It also holds the VCI's device queues. All members need the VCI's lock.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "device/context.hpp"
#include "engine/connection.hpp"

namespace dunlin {

// Shared by a request and its copies in flight, which may outlive it if it is cancelled or fails.
struct DeviceStaging {
  struct Chunk {
    device::PoolBuffer memory;
    Bytes offset = 0;  // in the message
    Bytes get_end() const { return offset + memory.size(); }
  };

  Ref<const Datatype> type;  // owns the table of `view`
  device::Context* context = nullptr;
  device::View view;
  std::optional<device::ExportedView> exported_view;  // of a send

  device::PoolBuffer whole_copy;
  std::deque<Chunk> chunks;   // of a send, or the one that a receive is filling
  Bytes requested_bytes = 0;  // of a send's chunks so far
  Bytes copied_bytes = 0;     // of those that have arrived
  Bytes pending_count = 0;    // of copies in flight
  std::optional<Error> error;
};

class DeviceStager {
 public:
  device::Queue& get_queue(device::Context& context);
  bool has_work() const { return may_have_work_; }
  bool progress();

  // The sender's side.

  // Starts the copy that `send` needs before its protocol, if any and if memory is plentiful.
  void prestage_send(const Connection& connection, Request& send);
  // Returns whether the protocol can start, or `send.error` is set. It may replace `send.buffer`.
  bool try_finish_staging(const Connection& connection, Request& send);
  // Returns host memory that has the message's bytes from `offset` up to the result's size. It is
  // empty while they are in flight, and after an error, which it stores in `send`.
  ConstBuffer get_send_chunk(Request& send, Bytes offset, Bytes total_bytes);

  // The receiver's side. Fragments come in order.

  void write_fragment(Request& receive, Bytes offset, std::span<const std::byte> fragment);
  void finish_receive(Request& receive);

  // Gives a request with a device buffer its state. After a failure, the state has an `error`.
  static DeviceStaging& open_staging(Request& request);

 private:
  void stage_send(const Connection& connection, Request& send);
  void request_chunk(const std::shared_ptr<DeviceStaging>& staging, Bytes total_bytes);
  void submit_chunk(const std::shared_ptr<DeviceStaging>& staging);
  // Counts the operations that were just added in `pending_count`, and calls `on_complete` after
  // them.
  void track_operations(const std::shared_ptr<DeviceStaging>& staging, auto on_complete);

  bool may_have_work_ = false;
  std::vector<std::pair<device::Context*, std::unique_ptr<device::Queue>>> queues_;
};

}  // namespace dunlin
