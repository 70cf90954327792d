// The published network addresses of the processes that this one communicates with. They come from
// the launcher's key-value store on first use, or from a connected job.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "transport/fabric/wire.hpp"
#include "transport/network.hpp"

namespace dunlin::fabric {

// Thread-safe.
class AddressTable {
 public:
  AddressTable(const boot::Placement& placement, transport::NetworkClient& client);

  // Collective over the job.
  void publish_address(const EndpointAddress& own_address);
  void add_address(Proc proc, const EndpointAddress& endpoint_address);
  // Both results stay valid as long as the table.
  const EndpointAddress* find_endpoint_address(Proc proc);
  // Throws if `proc` has none.
  const EndpointAddress& get_endpoint_address(Proc proc);
  // Empty for a process of another job whose address has not been received yet.
  std::optional<Proc> find_proc(std::uint64_t job, Rank rank);

 private:
  const std::uint64_t job_;
  const int job_size_;
  transport::NetworkClient& client_;
  std::mutex mutex_;
  bool is_published_ = false;
  std::map<Proc, EndpointAddress> endpoint_addresses_;
  std::map<std::pair<std::uint64_t, Rank>, Proc> procs_;  // by job and rank
};

}  // namespace dunlin::fabric
