// A mock of libfabric.so.1 that is as strict as RDMA hardware. It lists one provider, transfers
// data through the real library's TCP provider on loopback, and aborts on any violation of the
// attributes that it reports. It rejects one operation in eight with -FI_EAGAIN, and reports
// completions late and out of order.
//
//   STRICT_PROFILE   verbs     FI_MR_LOCAL, VIRT_ADDR, ALLOCATED and PROV_KEY; no order (default)
//                    cxi       FI_MR_ENDPOINT and ALLOCATED; offsets, 4-byte keys; ordered atomics
//                    efa       VIRT_ADDR, ALLOCATED and PROV_KEY; FI_MR_LOCAL if offered; tags
//                    messages  FI_MR_LOCAL; no RMA
//   STRICT_NICS      how many NICs it has (2)
//   STRICT_ENDPOINTS how many endpoints a process can open (no limit)
//   STRICT_REGIONS   how many regions a domain can expose (20,000)
//   STRICT_MEMLOCK   how many bytes a domain can have registered, as under ulimit -l (no limit)
//   STRICT_SHM_FILE  makes each process map a file in /dev/shm whose name starts so, as psm3 does
//   STRICT_LOSSY     1 makes every inject fail, with an error in the queue
//                    2 calls the provider tcp, and has it lose the first operation to each peer
//
// The profile verbs also follows what the real verbs;ofi_rxm does. Every registration needs write
// access to its memory. Unless it bypasses the registration cache, it pins its pages until the
// monitor (memory_monitor.hpp) sees them go, and gets the key of any cached region that contains
// it.
//
// Its atomics lack complex numbers, and products of floating-point ones.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace dunlin::strict {

constexpr std::size_t max_message_bytes = 256 << 10;
constexpr std::size_t max_inject_bytes = 96;
constexpr std::size_t max_atomic_count = 48;
constexpr std::size_t transmit_depth = 48;
constexpr std::size_t receive_depth = 24;

struct Profile {
  int mr_mode;
  std::size_t key_size;
  std::uint64_t caps;
  std::uint64_t order;
  bool is_verbs = false;
  bool is_efa = false;
};
const Profile& get_profile();
bool loses_first_sends();
long read_number_variable(const char* variable, long default_value);

// Aborts with the message `violation` unless `condition` is true.
void require(bool condition, const char* violation);

// The real provider's description of loopback.
fi_info* get_real_info();

struct Domain;

// A key of the provider's choice holds the region's address, from which the origin makes the offset
// that the real provider wants.
constexpr int address_bits = 48;
constexpr std::uint64_t cached_key_bit = 1ULL << 63;
constexpr std::uint64_t bypass_cache_flag = 1ULL << 60;  // OFI_MR_NOCACHE

struct Region : fid_mr {
  Domain* domain;
  std::shared_ptr<fid_mr> real;  // null unless peers may reach it; shared by duplicate keys
  std::uintptr_t base;
  std::size_t size;
  std::uint64_t access;
  bool is_bound;
  bool is_enabled;
  int use_count;  // by operations in flight
};

// The context of a real domain, and of its one endpoint and one queue.
struct Domain {
  struct Operation {
    std::size_t* count;  // of its queue
    std::vector<Region*> regions;
  };

  bool needs_descriptors = false;  // FI_MR_LOCAL
  std::atomic<bool> is_busy = false;
  std::minstd_rand random{1};
  std::set<Region*> regions;
  long remote_region_count = 0;
  std::size_t registered_bytes = 0;
  std::uint16_t next_key = 0;
  std::map<void*, Operation> in_flight;  // by context
  std::size_t send_count = 0;
  std::size_t receive_count = 0;
  std::size_t tagged_receive_count = 0;
  std::vector<void*> failed;  // the contexts of sends; null for an inject
  std::set<fi_addr_t> contacted;
  std::vector<fi_cq_msg_entry> delayed;
};

// One call into a domain. FI_THREAD_DOMAIN allows one at a time.
class DomainGuard {
 public:
  explicit DomainGuard(const fid& object) : domain(*static_cast<Domain*>(object.context)) {
    require(!domain.is_busy.exchange(true), "two threads are in one domain");
  }
  DomainGuard(const DomainGuard&) = delete;
  DomainGuard& operator=(const DomainGuard&) = delete;
  ~DomainGuard() { domain.is_busy = false; }

  Domain& domain;
};

// Each replaces the operations of a real object by checked ones.
void wrap_operations(fid_fabric& fabric);
void wrap_operations(fid_ep& endpoint);
void wrap_operations(fid_cq& queue);

}  // namespace dunlin::strict
