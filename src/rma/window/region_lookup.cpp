#include "rma/window/region_lookup.hpp"

#include "base/counters.hpp"
#include "device/detection.hpp"
#include "engine/runtime.hpp"
#include "rma/completion.hpp"
#include "rma/packet.hpp"

namespace dunlin::rma {
namespace {

Counter lookup_counter("rma_region_lookups",
                       "Regions whose range and key were fetched from their owner");

constexpr Region no_region;

const Region& find_static_region(Target& target, Aint address) {
  if (!target.last_region.size) {
    target.last_region = make_region(target, target.descriptor.memory, target.descriptor.size);
  }
  return target.last_region.contains(address, 1) ? target.last_region : no_region;
}

const Region& find_cached_region(Target& target, Aint address) {
  if (target.last_region.contains(address, 1)) return target.last_region;
  const auto found = find_last_at_or_before(target.cached_regions, address);
  if (found == target.cached_regions.end() || !found->second.contains(address, 1)) return no_region;
  return target.last_region = found->second;
}

void cache_mapping(Target& target, const Region& region) {
  if (region.is_on_device) return;
  target.window.record_path(region.mapped ? PathReason::mapped : PathReason::unmapped);
  Target::MappedRegionCache& mapped_cache = target.mapped_cache;
  if (!region.mapped) return;
  if (!target.window.is_dynamic() && mapped_cache.size.load(std::memory_order_relaxed)) return;
  mapped_cache.base = region.base;
  mapped_cache.mapped = region.mapped;
  mapped_cache.version = target.last_region_version;
  mapped_cache.size.store(region.size, std::memory_order_release);
}

}  // namespace

MemoryHandle describe_window_memory(const void* base, Bytes size) {
  if (size > 0 && device::resolve_memory_kind(base) == MemoryKind::device) {
    return {reinterpret_cast<Aint>(base), SharedOffset::device};
  }
  return get_runtime().get_user_heap().get_memory_handle(base, size);
}

std::byte* map_memory(const Target& target, const MemoryHandle& start, Bytes size) {
  if (start.get_type() == MemoryHandle::Type::device_memory) return nullptr;
  if (&target == &target.window.get_self()) return reinterpret_cast<std::byte*>(start.address);
  if (target.window.block_owner) return target.window.block_owner->try_map(start, size);
  return target.local_peer && !target.window.forces_active_messages
             ? target.local_peer->try_map(start, size)
             : nullptr;
}

Region make_region(const Target& target, const MemoryHandle& start, Bytes size) {
  const bool is_on_device = start.get_type() == MemoryHandle::Type::device_memory;
  return {start.address,
          size,
          target.descriptor.key,
          target.descriptor.is_registered && !is_on_device,
          map_memory(target, start, size),
          is_on_device};
}

const Region& find_local_region(Target& target, Aint address) {
  if (!target.window.is_dynamic()) return find_static_region(target, address);
  const RegionTable& table = target.shared_state->regions;
  if (target.last_region.contains(address, 1) && is_last_region_current(target)) {
    return target.last_region;
  }
  const auto [entry, version] = table.find(target.local_peer->get_segment(), address, [&] {
    throw_if_failed(target.window.vci, target.window.make_wait_target(target.rank));
  });
  if (!entry) return no_region;
  target.last_region = make_region(target, entry->start, entry->size);
  target.last_region_version = version;
  // This rank's own accumulates may use NIC atomics, whose key is not in the table.
  if (target.uses_nic_atomics) {
    target.last_region = target.window.attachments->export_region(address, target.rank);
  }
  return target.last_region;
}

Region find_region(Target& target, Aint address) {
  WindowState& window = target.window;
  std::unique_lock lock(window.vci);
  if (target.local_peer) {
    const Region& region = find_local_region(target, address);
    if (region.size) cache_mapping(target, region);
    return region;
  }
  if (!window.is_dynamic()) return find_static_region(target, address);
  if (const Region& cached = find_cached_region(target, address);
      cached.size || window.is_attach_collective) {
    return cached;
  }
  lookup_counter.add();
  Header header = make_header(target, PacketKind::lookup);
  header.address = address;
  header.sequence_number = target.last_ack_requested = ++target.last_sent;
  send_packet(target, header);
  lock.unlock();
  wait_for_target(target, [&] { return target.last_acked >= header.sequence_number; });
  lock.lock();
  return find_cached_region(target, address);
}

void cache_region(Target& owner, Region region) {
  region.mapped = nullptr;
  if (region.size) owner.cached_regions[region.base] = region;
}

void evict_region(Target& owner, Aint base) {
  owner.cached_regions.erase(base);
  owner.last_region = {};
}

[[gnu::noinline]] void throw_range_error(Target& target, Aint address, Bytes size) {
  if (!target.window.is_dynamic()) {
    const Aint offset = address - target.descriptor.memory.address;
    fail(ErrorClass::rma_range, "bytes {}..{} lie outside the {}-byte window of rank {}", offset,
         offset + size, target.descriptor.size, target.rank);
  }
  if (const Region preceding = find_region(target, address - 1); preceding.size) {
    fail(ErrorClass::rma_range,
         "bytes {}..{} at {:#x} lie past the end of the {}-byte region that rank {} attached",
         preceding.size, preceding.size + size, preceding.base, preceding.size, target.rank);
  }
  fail(ErrorClass::rma_range, "the {} bytes at {:#x} begin in no region that rank {} attached",
       size, address, target.rank);
}

}  // namespace dunlin::rma
