#include "transport/shm/single_copy/local_peer.hpp"

#include <unistd.h>

#include "os/clock.hpp"

namespace dunlin::shm {

void publish_control_block(RankControlBlock& control_block, int segment_fd, const cpu_set_t& cpus) {
  // Reading the token back proves that the pid refers to this process, also across pid namespaces.
  static std::uint64_t token = os::get_monotonic_time() * 0x9e3779b97f4a7c15 + getpid();
  control_block.segment_fd = segment_fd;
  control_block.token = token;
  control_block.token_address = reinterpret_cast<Aint>(&token);
  control_block.xpmem_segment = os::export_xpmem_segment();
  control_block.cpus = cpus;
  control_block.pid.store(getpid(), std::memory_order_release);
}

}  // namespace dunlin::shm
