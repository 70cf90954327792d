// One-sided operations of one VCI.
#pragma once

#include <memory>
#include <vector>

#include "transport/fabric/connection/rail_set.hpp"
#include "transport/rdma_endpoint.hpp"

namespace dunlin::fabric {

class RdmaEngine final : public transport::RdmaEndpoint {
 public:
  explicit RdmaEngine(RailSet& rail_set);
  ~RdmaEngine();

  const transport::Capabilities& get_capabilities() const override;
  bool supports_atomic(transport::AtomicOp op, transport::AtomicType type,
                       bool is_fetching) override;
  std::unique_ptr<transport::MemoryRegion> register_memory(void* base, Bytes size) override;
  std::unique_ptr<transport::MemoryRegion> register_address_space() override;
  void start_write(const transport::RemoteAddress& destination, std::span<const std::byte> data,
                   transport::Completion& completion) override;
  void start_read(const transport::RemoteAddress& source, std::span<std::byte> destination_buffer,
                  transport::Completion& completion) override;
  void start_atomic(const transport::RemoteAddress& target,
                    const transport::AtomicOperation& operation,
                    transport::Completion& completion) override;
  bool is_congested() const override;
  void lock() override { rail_set_.get_shared_rail().get_lock().lock(); }
  void unlock() override { rail_set_.get_shared_rail().get_lock().unlock(); }

  // `write_before_packet` completes as soon as a later packet cannot overtake the data. A `probe`
  // reads one byte and discards it. The address of a `tagged_send` is its tag.
  enum class Opcode : std::uint8_t { write, write_before_packet, tagged_send, read, atomic, probe };
  void start_transfer(Opcode opcode, PeerPath& path, const transport::RemoteAddress& target,
                      std::span<std::byte> local, transport::Completion& completion);

  bool has_work() const { return !completed_.empty(); }
  // Updates the Completions of completed requests.
  void finish_completions();

 private:
  struct RdmaRequest;

  RdmaRequest& start_request(Opcode opcode, PeerPath& path, const transport::RemoteAddress& target,
                             Bytes offset, transport::Completion& completion);
  void probe_connection(PeerPath& path, const transport::RemoteAddress& target,
                        transport::Completion& completion);
  Bytes get_max_atomic_count(transport::AtomicOp op, transport::AtomicType type,
                             bool is_fetching) const;
  PeerPath& activate_path(Proc proc);

  RailSet& rail_set_;
  std::vector<std::unique_ptr<RdmaRequest>> requests_;
  IntrusiveList<WorkRequest> free_list_;
  IntrusiveList<WorkRequest> completed_;
  Bytes in_use_count_ = 0;
};

}  // namespace dunlin::fabric
