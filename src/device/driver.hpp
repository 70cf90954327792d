// The interface to a GPU vendor's driver. Any thread may call it, and each call leaves that
// thread's current context as it was. A function throws an Error with the driver's message, unless
// its name begins with `try_`.
#pragma once

#include <array>
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "device/kernels/arguments.hpp"

namespace dunlin::device {

using Uuid = std::array<char, 16>;  // of a device, the same in all processes
using IpcHandle = std::array<char, 64>;

// Memory that the library allocates. Kernels can access both kinds.
enum class Residence { pinned_host, device };

struct Allocation {
  Address base = 0;
  Bytes size = 0;
  std::uint64_t id = 0;  // never reused within a process
  bool is_exportable = false;
};

struct Grid {
  unsigned block_count;  // of each row
  unsigned row_count = 1;
};

// Runs operations in order, and does not synchronize with the program's streams. One thread at a
// time may use it.
class DriverStream {
 public:
  virtual ~DriverStream() = default;

  virtual void start_copy(const CopyRange& range) = 0;
  virtual void launch_kernel(KernelId kernel, Grid grid, const void* arguments) = 0;
  virtual void record_event() = 0;
  // Removes the oldest event if the operations before it have completed, or failed.
  virtual bool poll_event() = 0;
  virtual void synchronize() = 0;
};

// A context that the program has created.
class DriverContext {
 public:
  virtual ~DriverContext() = default;

  virtual const Uuid& get_device_uuid() const = 0;
  virtual std::unique_ptr<DriverStream> create_stream() = 0;

  // Out of memory is MPI_ERR_NO_MEM. Device memory is exportable.
  virtual Address allocate_memory(Residence residence, Bytes size) = 0;
  virtual void try_free_memory(Residence residence, Address address) = 0;

  virtual Allocation find_allocation(Address address) = 0;
  virtual std::expected<IpcHandle, std::string> try_export(Address base) = 0;
  virtual std::expected<Address, std::string> try_import(const IpcHandle& handle) = 0;
  virtual void try_close_import(Address base) = 0;
};

class Driver {
 public:
  virtual ~Driver() = default;

  // Identifies the context for an address in device memory. An identifier is never reused, even if
  // the program destroys or resets the context.
  virtual std::uint64_t find_context_id(Address address) = 0;
  virtual std::unique_ptr<DriverContext> open_context(Address address) = 0;
  // The device of this thread's current context, such as "0000:1b:00.0". Empty if it has none.
  virtual std::string try_get_current_pci_address() = 0;
  // Those of the visible devices, by ordinal. Only a launcher calls it: it initializes the driver.
  virtual std::vector<std::string> list_pci_addresses() = 0;
};

}  // namespace dunlin::device
