// Domains, and the rules of registration.

#include <fcntl.h>
#include <linux/futex.h>
#include <rdma/fi_atomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <string>

#include "memory_monitor.hpp"
#include "strict.hpp"

namespace dunlin::strict {
namespace {

// The real provider's operations, which are the same for all its objects.
std::atomic<fi_ops_fabric*> real_fabric;
std::atomic<fi_ops_domain*> real_domain;
std::atomic<fi_ops_mr*> real_mr;

Region& get_region(fid* object) { return static_cast<Region&>(*reinterpret_cast<fid_mr*>(object)); }

int close_region(fid* object) {
  Region& region = get_region(object);
  const DomainGuard guard(*object);
  require(region.use_count == 0, "a region is closed under an operation in flight");
  require(guard.domain.regions.erase(&region) == 1, "a region is closed twice");
  if (region.real) --guard.domain.remote_region_count;
  guard.domain.registered_bytes -= region.size;
  delete &region;
  return 0;
}

int bind_region(fid* object, fid* endpoint, std::uint64_t /*flags*/) {
  require(get_profile().mr_mode & FI_MR_ENDPOINT, "a region is bound without FI_MR_ENDPOINT");
  require(endpoint->context == object->context, "a region is bound in another domain");
  get_region(object).is_bound = true;
  return 0;
}

int control_region(fid* object, int command, void* /*argument*/) {
  Region& region = get_region(object);
  require(command == FI_ENABLE && region.is_bound, "a region is enabled before it is bound");
  region.is_enabled = true;
  if (region.real) region.key = fi_mr_key(region.real.get());
  return 0;
}

bool is_mapped(std::uintptr_t base, std::size_t size) {
  const std::uintptr_t page = base - base % getpagesize();
  return msync(reinterpret_cast<void*>(page), base + size - page, MS_ASYNC) == 0;
}

// The kernel adds 0 to a word of the page, atomically, and fails if it cannot write there.
bool is_writable(std::uintptr_t address) {
  int unused_futex = 0;
  return syscall(SYS_futex, &unused_futex, FUTEX_WAKE_OP_PRIVATE, 0, 0,
                 address - address % sizeof(int),
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

const Region* find_cached_region(const Domain& domain, std::uintptr_t base, std::size_t size) {
  const auto found = std::ranges::find_if(domain.regions, [&](const Region* region) {
    return region->real && (region->key & cached_key_bit) && region->base <= base &&
           base + size <= region->base + region->size;
  });
  return found == domain.regions.end() ? nullptr : *found;
}

int register_region(fid* domain, const void* memory, std::size_t size, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** out,
                    void* /*context*/) {
  static fi_ops operations{.size = sizeof(fi_ops),
                           .close = close_region,
                           .bind = bind_region,
                           .control = control_region};
  const DomainGuard guard(*domain);
  const Profile& profile = get_profile();
  const auto base = reinterpret_cast<std::uintptr_t>(memory);
  require(size > 0 && size != UINTPTR_MAX && offset == 0, "a region is empty, or the whole space");
  if (!is_mapped(base, size)) return -FI_EFAULT;
  if (profile.is_verbs && !(is_writable(base) && is_writable(base + size - 1))) return -FI_EFAULT;
  static const auto memlock_limit =
      static_cast<std::size_t>(read_number_variable("STRICT_MEMLOCK", -1));
  if (guard.domain.registered_bytes + size > memlock_limit) return -FI_ENOMEM;
  require(profile.is_verbs || !(flags & bypass_cache_flag), "a flag of another provider is passed");
  const bool is_cached = profile.is_verbs && !(flags & bypass_cache_flag);
  if (is_cached && strict_pin_pages) strict_pin_pages(base, size);
  if (profile.mr_mode & FI_MR_PROV_KEY) {
    key = (std::uint64_t{guard.domain.next_key++} << address_bits & ~cached_key_bit) | base |
          (is_cached ? cached_key_bit : 0);
  }
  require(profile.key_size == 8 || key >> (8 * profile.key_size) == 0, "a key is too long");

  std::shared_ptr<fid_mr> real;
  if (constexpr std::uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;
      access & remote_access) {
    require(profile.caps & FI_RMA, "a region is exposed without FI_RMA");
    static const long max_region_count = read_number_variable("STRICT_REGIONS", 20'000);
    if (guard.domain.remote_region_count >= max_region_count) return -FI_ENOMEM;
    if (const Region* cached = is_cached ? find_cached_region(guard.domain, base, size) : nullptr) {
      real = cached->real;
      key = cached->key;
    } else {
      fid_mr* opened = nullptr;
      const int result =
          real_mr.load()->reg(domain, memory, size, is_cached ? remote_access : access, 0, key,
                              flags & ~bypass_cache_flag, &opened, nullptr);
      if (result != 0) return result;
      real.reset(opened, [](fid_mr* region) { fi_close(&region->fid); });
    }
    ++guard.domain.remote_region_count;
  }
  guard.domain.registered_bytes += size;
  const bool is_enabled = !(profile.mr_mode & FI_MR_ENDPOINT);
  auto* region = new Region{{}, &guard.domain, real, base, size, access, false, is_enabled, 0};
  region->fid = {FI_CLASS_MR, &guard.domain, &operations};
  region->mem_desc = region;
  region->key = is_enabled ? key : FI_KEY_NOTAVAIL;
  guard.domain.regions.insert(region);
  *out = region;
  return 0;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* /*context*/) {
  require(attributes->format == FI_CQ_FORMAT_MSG, "only FI_CQ_FORMAT_MSG is offered");
  if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  const int result = real_domain.load()->cq_open(domain, attributes, queue, domain->fid.context);
  if (result == 0) wrap_operations(**queue);
  return result;
}

void map_shared_memory_file(const char* name_prefix) {
  const std::string name = name_prefix + std::to_string(getpid());
  const int fd = shm_open(name.c_str(), O_RDWR | O_CREAT, 0600);
  require(mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED,
          "STRICT_SHM_FILE is no valid name");
  close(fd);
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** endpoint, void* /*context*/) {
  static std::atomic<long> remaining_count = read_number_variable("STRICT_ENDPOINTS", LONG_MAX);
  if (--remaining_count < 0) return -FI_ENOMEM;
  if (const char* name_prefix = std::getenv("STRICT_SHM_FILE")) map_shared_memory_file(name_prefix);
  const int result =
      real_domain.load()->endpoint(domain, get_real_info(), endpoint, domain->fid.context);
  if (result == 0) wrap_operations(**endpoint);
  return result;
}

int query_atomic(fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* limits,
                 std::uint64_t flags) {
  const bool floating = type == FI_FLOAT || type == FI_DOUBLE;
  if (type > FI_DOUBLE || (floating && op == FI_PROD)) return -FI_EOPNOTSUPP;
  const int result = real_domain.load()->query_atomic(domain, type, op, limits, flags);
  limits->count = max_atomic_count;
  return result;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** out, void* /*context*/) {
  require(loses_first_sends() || ((info->caps & FI_LOCAL_COMM) && (info->caps & FI_REMOTE_COMM)),
          "FI_LOCAL_COMM or FI_REMOTE_COMM was not requested");
  auto* context = new Domain{.needs_descriptors = (info->domain_attr->mr_mode & FI_MR_LOCAL) != 0};
  const int result = real_fabric.load()->domain(fabric, get_real_info(), out, context);
  if (result != 0) return result;
  fid_domain& domain = **out;
  real_domain = domain.ops;
  real_mr = domain.mr;
  static fi_ops_domain operations{.size = sizeof(fi_ops_domain),
                                  .av_open = domain.ops->av_open,
                                  .cq_open = open_queue,
                                  .endpoint = open_endpoint,
                                  .query_atomic = query_atomic};
  static fi_ops_mr registration{.size = sizeof(fi_ops_mr), .reg = register_region};
  domain.ops = &operations;
  domain.mr = &registration;
  return 0;
}

}  // namespace

void wrap_operations(fid_fabric& fabric) {
  static fi_ops_fabric operations{.size = sizeof(fi_ops_fabric), .domain = open_domain};
  real_fabric = fabric.ops;
  fabric.ops = &operations;
}

}  // namespace dunlin::strict
