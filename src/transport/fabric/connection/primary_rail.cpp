#include "transport/fabric/connection/primary_rail.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "os/descriptor_limit.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

const Nic& reserve_endpoint_descriptors(const FabricContext& context, int nic) {
  os::reserve_descriptors(context.descriptors_per_endpoint);
  return context.provider.nics[nic];
}

}  // namespace

ssize_t DatagramBuffer::try_post() {
  return fi_recv(rail->get_endpoint(), memory.data(), memory.size(), memory.get_descriptor(*rail),
                 FI_ADDR_UNSPEC, get_context());
}

void DatagramDeleter::operator()(DatagramBuffer* buffer) const {
  if (PrimaryRail* rail = buffer->rail) {
    const std::scoped_lock lock(rail->get_lock());
    rail->unposted_.push_back(*buffer);
  } else {
    delete buffer;
  }
}

PrimaryRail::PrimaryRail(const FabricContext& context, int nic, RailLock& lock)
    : Rail(reserve_endpoint_descriptors(context, nic), lock), provider_(context.provider) {
  refill_receives(0);
}

Bytes PrimaryRail::get_target_buffer_count(Bytes peer_count) const {
  if (!provider_.uses_tcp) return get_receive_depth();
  return std::min(get_receive_depth(),
                  std::clamp<Bytes>(tuning::tcp_receive_buffers_per_peer * peer_count,
                                    tuning::min_tcp_receive_buffer_count,
                                    tuning::max_tcp_receive_buffer_count));
}

// All buffers are registered before any is posted, so that a rail that fails to open has no
// operation in flight.
void PrimaryRail::refill_receives(Bytes peer_count) {
  while (buffers_.size() < get_target_buffer_count(peer_count)) {
    DatagramBuffer& buffer = buffers_.emplace_back(this, provider_.max_datagram_bytes);
    unposted_.push_back(buffer);
    buffer.memory.get_descriptor(*this);
  }
  post_receive_requests(unposted_);
}

void post_receive_requests(IntrusiveList<WorkRequest>& unposted) {
  while (WorkRequest* receive = unposted.front()) {
    const ssize_t result = receive->try_post();
    if (result == -FI_EAGAIN) return;
    check_result(result, "posting a receive");
    unposted.remove(*receive);
  }
}

}  // namespace dunlin::fabric
