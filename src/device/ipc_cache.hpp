// Direct access to the device memory of other processes of the host.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "datatype/buffer.hpp"
#include "device/driver.hpp"

namespace dunlin::device {

// Describes a device buffer to another process, and is sent as bytes.
struct ExportedView {
  View view;  // in the owner's address space, with no table
  Uuid device_uuid{};
  std::int64_t owner_pid = 0;
  Allocation allocation;
  IpcHandle handle{};
};

struct ImportedView {
  View view;
  std::shared_ptr<const void> mapping;  // must be held while an operation uses `view`
};

// The handles that one context has exported, and those that it has mapped. Thread-safe.
class IpcCache {
 public:
  explicit IpcCache(DriverContext& context) : context_(context) {}

  // Returns nothing unless `buffer` is strided, and within one exportable allocation.
  std::optional<ExportedView> try_export(const ConstBuffer& buffer);
  std::optional<ImportedView> try_import(const ExportedView& exported);
  // Closes the mappings that have not been used since the previous call.
  void expire_imports();

 private:
  struct Mapping;
  struct Import {
    Allocation allocation;
    std::shared_ptr<const Mapping> mapping;  // null if the driver has refused it
    bool was_used = true;
  };

  std::shared_ptr<const Mapping> open_mapping(const IpcHandle& handle);

  DriverContext& context_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::optional<IpcHandle>> exports_;  // by allocation
  std::map<std::pair<std::int64_t, Address>, Import> imports_;           // by owner and base
};

}  // namespace dunlin::device
