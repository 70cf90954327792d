// One libfabric endpoint on one NIC, with a domain of its own. Hold its lock for each call into the
// provider; the functions here take it themselves.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <expected>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "transport/fabric/provider/provider.hpp"
#include "transport/fabric/provider/rail_lock.hpp"
#include "transport/fabric/tuning.hpp"
#include "transport/fabric/wire.hpp"
#include "transport/network.hpp"

namespace dunlin::fabric {

struct MrDeleter {
  void operator()(fid_mr* region) const {
    const std::scoped_lock guard(*lock);
    fi_close(&region->fid);
  }

  RailLock* lock = nullptr;  // of its rail
};
using MrPtr = std::unique_ptr<fid_mr, MrDeleter>;

// Registered when its rail opens, so that operations continue when nothing more can be registered.
struct BounceBuffer {
  static constexpr Bytes capacity = tuning::bounce_buffer_bytes;

  std::unique_ptr<std::byte[]> memory = std::make_unique_for_overwrite<std::byte[]>(capacity);
  MrPtr registration;
  std::atomic<bool> is_leased = false;  // a lease ends without the rail's lock
};

struct LeaseDeleter {
  void operator()(BounceBuffer* buffer) const { buffer->is_leased = false; }
};
using BounceLease = std::unique_ptr<BounceBuffer, LeaseDeleter>;

// Local memory and its descriptor, as passed to the provider.
struct LocalBuffer {
  std::byte* data;
  void* descriptor;
};

class Rail {
 public:
  Rail(const Nic& nic, RailLock& lock);

  RailLock& get_lock() const { return lock_; }
  const Nic& get_nic() const { return nic_; }
  const fi_info& get_info() const { return *nic_.info; }
  const NicAddress& get_address() const { return address_; }
  fid_domain* get_domain() const { return domain_.get(); }
  fid_ep* get_endpoint() const { return endpoint_.get(); }
  fid_cq* get_completion_queue() const { return completion_queue_.get(); }

  // Whether the wait descriptor is certain to become readable when there is something to poll.
  bool try_prepare_wait();
  int get_wait_fd() const { return wait_fd_; }

  fi_addr_t insert_address(const NicAddress& peer);

  // Whether local buffers must be registered too.
  bool needs_descriptors() const { return get_info().domain_attr->mr_mode & FI_MR_LOCAL; }
  // `unique` keeps the region's key apart from those of all other registrations.
  enum class KeyKind { any, unique };
  // Returns null if the provider rejects the memory. The region counts in `use_count`.
  std::unique_ptr<transport::MemoryRegion> register_memory(const void* base, Bytes size,
                                                           std::uint64_t access, Bytes& use_count,
                                                           KeyKind key = KeyKind::any);
  // The error is libfabric's.
  std::expected<MrPtr, int> try_register(const void* base, Bytes size, std::uint64_t access,
                                         KeyKind key = KeyKind::any);
  // For local memory that cannot be registered. Null while all are in use.
  BounceLease try_lease_bounce_buffer();

  // Whether one more operation could overrun the completion queue.
  bool is_full() const { return in_flight_count >= max_in_flight_count_; }
  // Of one RDMA operation or tagged message.
  Bytes get_max_chunk_bytes() const {
    return std::min<Bytes>(get_info().ep_attr->max_msg_size, tuning::max_rdma_chunk_bytes);
  }
  Bytes get_receive_depth() const { return receive_depth_; }

  Bytes in_flight_count = 0;                                 // guarded by the lock
  std::array<Bytes, transport::max_vci_count> use_counts{};  // each guarded by its VCI's lock

 private:
  std::uint64_t generate_random_key() const;

  const Nic& nic_;
  RailLock& lock_;
  Bytes max_in_flight_count_;
  Bytes receive_depth_;
  int wait_fd_ = -1;  // of the completion queue, if it has one
  NicAddress address_;
  FidPtr<fid_fabric> fabric_;
  FidPtr<fid_domain> domain_;
  FidPtr<fid_cq> completion_queue_;
  FidPtr<fid_av> address_vector_;
  FidPtr<fid_ep> endpoint_;
  std::vector<BounceBuffer> bounce_buffers_;
  std::map<NicAddress, fi_addr_t> inserted_addresses_;  // not every provider accepts a duplicate
};

// An internal buffer for the provider to read and write. It is registered once, if at all.
class RegisteredBuffer {
 public:
  explicit RegisteredBuffer(Bytes size) : memory_(new std::byte[size]), size_(size) {}

  std::byte* data() const { return memory_.get(); }
  Bytes size() const { return size_; }
  // For a buffer that stays posted. Fails if it cannot be registered.
  void* get_descriptor(Rail& rail);

  // For one operation: the buffer itself, or else a copy in a bounce buffer, which `end_operation`
  // copies back. Empty while there is neither.
  std::optional<LocalBuffer> begin_operation(Rail& rail);
  void end_operation();

 private:
  int try_register(Rail& rail);

  std::unique_ptr<std::byte[]> memory_;
  Bytes size_;
  Rail* rail_ = nullptr;
  MrPtr registration_;
  BounceLease bounce_;
};

}  // namespace dunlin::fabric
