#include "transport/fabric/connection/address_table.hpp"

#include <string_view>

#include "base/error.hpp"
#include "boot/job.hpp"

namespace dunlin::fabric {
namespace {

constexpr std::string_view address_key = "network";

}  // namespace

AddressTable::AddressTable(const boot::Placement& placement, transport::NetworkClient& client)
    : job_(placement.key), job_size_(placement.size), client_(client) {}

void AddressTable::publish_address(const EndpointAddress& own_address) {
  boot::get_job().put_value(address_key,
                            {reinterpret_cast<const char*>(&own_address), sizeof own_address});
  boot::get_job().fence();
  const std::scoped_lock lock(mutex_);
  is_published_ = true;
}

void AddressTable::add_address(Proc proc, const EndpointAddress& endpoint_address) {
  const std::scoped_lock lock(mutex_);
  endpoint_addresses_.try_emplace(proc, endpoint_address);
  procs_.try_emplace({endpoint_address.job, endpoint_address.rank}, proc);
}

const EndpointAddress* AddressTable::find_endpoint_address(Proc proc) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = endpoint_addresses_.find(proc); entry != endpoint_addresses_.end()) {
    return &entry->second;
  }
  if (!is_published_ || std::cmp_greater_equal(to_index(proc), job_size_)) return nullptr;
  const EndpointAddress address =
      parse_endpoint_address(boot::get_job().get_value(static_cast<Rank>(proc), address_key));
  return &(endpoint_addresses_[proc] = address);
}

const EndpointAddress& AddressTable::get_endpoint_address(Proc proc) {
  if (const EndpointAddress* address = find_endpoint_address(proc)) return *address;
  fail(ErrorClass::other, "rank {} of a connected job shares no memory and has no network address",
       client_.get_rank_in_job(proc));
}

std::optional<Proc> AddressTable::find_proc(std::uint64_t job, Rank rank) {
  if (job == job_) return rank >= 0 && rank < job_size_ ? std::optional(Proc(rank)) : std::nullopt;
  const std::scoped_lock lock(mutex_);
  const auto entry = procs_.find({job, rank});
  return entry == procs_.end() ? std::nullopt : std::optional(entry->second);
}

}  // namespace dunlin::fabric
