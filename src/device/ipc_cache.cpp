#include "device/ipc_cache.hpp"

#include <unistd.h>

#include "base/config.hpp"
#include "base/path_decisions.hpp"
#include "datatype/blocks.hpp"
#include "device/context.hpp"
#include "device/layout_table.hpp"
#include "device/tuning.hpp"

namespace dunlin::device {
namespace {

constexpr std::string_view ipc_subject = "device buffers within a node";

enum class ExportObstacle { setting, datatype, allocation_kind, several_allocations };

std::nullopt_t record_export_obstacle(ExportObstacle obstacle) {
  constexpr std::array reasons{
      "DUNLIN_COPY=ring", "the datatype is not a vector or subarray",
      "the memory is managed, stream-ordered or virtual, and has no IPC handle",
      "the buffer spans several allocations"};
  static constinit std::array<std::atomic<bool>, reasons.size()> is_recorded{};
  if (!is_recorded[std::to_underlying(obstacle)].exchange(true, std::memory_order_relaxed)) {
    record_path_decision(ipc_subject, "staged", reasons[std::to_underlying(obstacle)]);
  }
  return std::nullopt;
}

}  // namespace

struct IpcCache::Mapping {
  Mapping(DriverContext& context, Address base) : context(context), base(base) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { context.try_close_import(base); }

  DriverContext& context;
  Address base;
};

std::optional<ExportedView> IpcCache::try_export(const ConstBuffer& buffer) {
  using enum ExportObstacle;
  if (get_config().forced_copy_method == CopyMethod::pipelined)
    return record_export_obstacle(setting);
  const StridedPrefix prefix = make_strided_prefix(buffer);
  if (prefix.remainder) return record_export_obstacle(datatype);
  const Allocation allocation = context_.find_allocation(reinterpret_cast<Address>(buffer.data()));
  if (!allocation.is_exportable) return record_export_obstacle(allocation_kind);
  const Block footprint = compute_footprint(*buffer.type, buffer.count);
  const Bytes offset = reinterpret_cast<Address>(buffer.base) + footprint.offset - allocation.base;
  if (offset > allocation.size || footprint.size > allocation.size - offset) {
    return record_export_obstacle(several_allocations);
  }

  const std::scoped_lock lock(mutex_);
  auto entry = exports_.find(allocation.id);
  if (entry == exports_.end()) {
    const auto handle = context_.try_export(allocation.base);
    if (!handle) record_path_decision(ipc_subject, "staged", handle.error());
    if (exports_.size() == tuning::max_cached_export_count) exports_.clear();
    entry = exports_.emplace(allocation.id, handle ? std::optional(*handle) : std::nullopt).first;
  }
  if (!entry->second) return {};
  static const pid_t pid = getpid();
  return ExportedView{prefix.view, context_.get_device_uuid(), pid, allocation, *entry->second};
}

std::optional<ImportedView> IpcCache::try_import(const ExportedView& exported) {
  const Allocation& allocation = exported.allocation;
  const std::pair key{exported.owner_pid, allocation.base};
  const std::scoped_lock lock(mutex_);
  auto entry = imports_.find(key);
  if (entry == imports_.end() || entry->second.allocation.id != allocation.id) {
    // The owner has freed whatever overlaps this allocation. The driver may refuse to map both.
    auto end = imports_.lower_bound({exported.owner_pid, allocation.base + allocation.size});
    while (end != imports_.begin()) {
      const auto& [previous_key, previous] = *std::prev(end);
      if (previous_key.first != exported.owner_pid ||
          previous.allocation.base + previous.allocation.size <= allocation.base) {
        break;
      }
      imports_.erase(std::prev(end));
    }
    entry = imports_.emplace(key, Import{allocation, open_mapping(exported.handle)}).first;
  }
  Import& import = entry->second;
  import.was_used = true;
  if (!import.mapping) return {};
  ImportedView imported{exported.view, import.mapping};
  imported.view.address += import.mapping->base - allocation.base;
  return imported;
}

std::shared_ptr<const IpcCache::Mapping> IpcCache::open_mapping(const IpcHandle& handle) {
  start_expiry_thread();
  const auto base = context_.try_import(handle);
  if (!base) {
    record_path_decision(ipc_subject, "pipeline through pinned memory", base.error());
    return nullptr;
  }
  record_path_decision(ipc_subject, "CUDA IPC", "the driver maps the peer's allocation");
  return std::make_shared<Mapping>(context_, *base);
}

void IpcCache::expire_imports() {
  const std::scoped_lock lock(mutex_);
  for (auto entry = imports_.begin(); entry != imports_.end();) {
    entry = std::exchange(entry->second.was_used, false) ? std::next(entry) : imports_.erase(entry);
  }
}

}  // namespace dunlin::device
