#include "rma/window/attachments.hpp"

#include <algorithm>
#include <exception>

#include "base/counters.hpp"
#include "coll/collectives.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "rma/completion.hpp"
#include "rma/packet.hpp"
#include "rma/window/region_lookup.hpp"

namespace dunlin::rma {
namespace {

Counter revocation_counter("rma_revocations", "Cached copies of regions that a detach revoked");

}  // namespace

Attachments& get_attachments(WindowState& window) {
  if (!window.attachments) {
    fail(ErrorClass::rma_flavor, "the window is not from MPI_Win_create_dynamic");
  }
  return *window.attachments;
}

Attachments::Attachments(WindowState& window)
    : window_(window), table_(window.get_shared_state().regions, get_runtime().get_heap()) {
  if (std::ssize(window.local_ranks) == window.size || !window.rdma) return;
  if (window.get_self().descriptor.is_registered) {
    window.record_path("one registration of the whole address space", "the provider allows it");
  } else if (window.is_attach_collective) {
    window.record_path("keys exchanged at attach", "coll_attach is true");
  } else {
    window.record_path(
        "keys fetched on first use",
        "the provider cannot register the whole address space, and coll_attach is false");
  }
}

void Attachments::attach(Aint base, Aint size) {
  if (!window_.is_attach_collective) return void(add_region(base, size));
  exchange_regions([&] { return add_region(base, size); }, cache_region);
}

void Attachments::detach(Aint base) {
  AttachedRegion attached;
  const auto change = [&] { return (attached = remove_region(base)).region; };
  if (window_.is_attach_collective) {
    exchange_regions(
        change, [](Target& owner, const Region& detached) { evict_region(owner, detached.base); });
  } else {
    change();
    revoke_region(attached);
  }
  const std::scoped_lock lock(window_.vci);
  attached.registration.reset();
}

// Sends the region that `change` returns to all ranks. A rank where `change` fails still takes part
// in the collective.
template <class Change, class Apply>
void Attachments::exchange_regions(Change change, Apply apply) {
  Region local_region;
  std::exception_ptr failure;
  try {
    local_region = change();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  std::vector<Region> regions(window_.size);
  run_task(window_.vci, coll::allgather(window_.comm->get_team(),
                                        make_byte_buffer(&local_region, sizeof local_region),
                                        make_byte_buffer(regions.data(), sizeof local_region)));
  const std::scoped_lock lock(window_.vci);
  for (Rank rank = 0; rank < window_.size; ++rank) {
    if (regions[rank].size && !window_.get_target(rank).local_peer) {
      apply(window_.get_target(rank), regions[rank]);
    }
  }
  if (failure) std::rethrow_exception(failure);
}

Region Attachments::add_region(Aint base, Aint size) {
  if (size < 0) fail(ErrorClass::size, "size is {}, and must not be negative", size);
  const std::scoped_lock lock(window_.vci);
  if (size == 0) {
    empty_regions_.insert(base);
    return {};
  }
  Aint end = 0;
  if (base == 0 || __builtin_add_overflow(base, size, &end)) {
    fail(ErrorClass::rma_attach, "size {} at base {:#x} is not a valid address range", size, base);
  }
  if (const auto last = find_last_at_or_before(regions_, end - 1); last != regions_.end()) {
    const Region& other = last->second.region;
    if (other.base + static_cast<Aint>(other.size) > base) {
      fail(ErrorClass::rma_attach,
           "the {} bytes at {:#x} overlap the {}-byte region that is attached at {:#x}", size, base,
           other.size, other.base);
    }
  }
  void* memory = reinterpret_cast<void*>(base);
  const MemoryHandle start = describe_window_memory(memory, size);
  AttachedRegion attached{.region = make_region(window_.get_self(), start, size)};
  if (window_.rdma && !attached.region.is_registered && !attached.region.is_on_device) {
    attached.registration = window_.rdma->register_memory(memory, size);
    attached.region.is_registered = attached.registration != nullptr;
    if (attached.registration) attached.region.key = attached.registration->get_key();
  }
  table_.insert({start, static_cast<Bytes>(size)});
  return regions_.emplace(base, std::move(attached)).first->second.region;
}

Attachments::AttachedRegion Attachments::remove_region(Aint base) {
  const std::scoped_lock lock(window_.vci);
  if (const auto empty = empty_regions_.find(base); empty != empty_regions_.end()) {
    empty_regions_.erase(empty);
    return {};
  }
  auto entry = regions_.extract(base);
  if (!entry) fail(ErrorClass::base, "no attached region starts at base {:#x}", base);
  table_.erase(base);
  return std::move(entry.mapped());
}

// The progress threads of the caching ranks reply if those ranks are not polling.
void Attachments::revoke_region(const AttachedRegion& attached) {
  std::vector<std::pair<Target*, std::uint64_t>> awaited;
  for (const Rank rank : attached.caching_ranks) {
    Target& caching_target = window_.get_target(rank);
    Header header = make_header(caching_target, PacketKind::revoke);
    header.address = attached.region.base;
    const std::scoped_lock lock(window_.vci);
    send_packet(caching_target, header);
    awaited.emplace_back(&caching_target, ++caching_target.revoke_count);
    revocation_counter.add();
  }
  for (const auto& entry : awaited) {
    wait_for_target(*entry.first, [&] { return entry.first->revoke_ack_count >= entry.second; });
  }
}

Region Attachments::export_region(Aint address, Rank caching_rank) {
  const auto found = find_last_at_or_before(regions_, address);
  if (found == regions_.end() || !found->second.region.contains(address, 1)) return {};
  if (caching_rank != window_.get_self().rank) found->second.caching_ranks.push_back(caching_rank);
  return found->second.region;
}

}  // namespace dunlin::rma
