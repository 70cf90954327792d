#include "transport/fabric/provider/rail.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/counters.hpp"
#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "os/local_socket.hpp"
#include "transport/fabric/provider/process_state_guard.hpp"
#include "transport/fabric/provider/provider_files.hpp"
#include "transport/fabric/tcp/tcp_provider.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

Counter endpoint_count("network_endpoints", "Endpoints of the provider that have been opened");
Counter registration_count("network_registrations",
                           "Memory registrations requested of the provider");

// Stores the object that `call` creates in `owner`.
template <class Object, class Call>
void open_object(FidPtr<Object>& owner, const Nic& nic, std::string_view operation, Call call) {
  Object* object = nullptr;
  check_result(
      call(&object),
      format_text("opening {} of provider {} on {} (FI_PROVIDER and DUNLIN_NICS pick others)",
                  operation, nic.info->fabric_attr->prov_name, nic.name));
  owner.reset(object);
}

constexpr std::uint64_t local_access = FI_SEND | FI_RECV | FI_READ | FI_WRITE;

// OFI_MR_NOCACHE, the same from libfabric 1.17 to 2.8 although no installed header has it. The
// cache of verbs gives one key to all registrations within a cached range, while ofi_rxm looks up
// the bounds for atomics by key, and drops that entry when a second registration gets or closes it.
constexpr std::uint64_t bypass_cache_flag = 1ULL << 60;

bool shares_cached_keys(const fi_info& info) {
  return std::string_view(info.fabric_attr->prov_name) == "verbs;ofi_rxm";
}

// That of 1.17's net is always readable, and under ofi_rxm one adds a quarter to TCP's latency.
// Its cost on hardware has not been measured.
bool has_usable_descriptor(const fi_info& info) {
  const std::string_view provider = info.fabric_attr->prov_name;
  return provider == "tcp" || provider == tcp::provider_name;
}

[[noreturn]] void throw_registration_error(const Nic& nic, Bytes size, int error) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const bool is_limited = error == -FI_ENOMEM && limit.rlim_cur != RLIM_INFINITY;
  fail(error == -FI_ENOMEM ? ErrorClass::no_mem : ErrorClass::other,
       "{} cannot register a buffer of {} bytes: {}{}", nic.name, size,
       get_library().strerror(-error),
       is_limited ? format_text("; ulimit -l is {} KiB", limit.rlim_cur >> 10) : "");
}

class RailMemoryRegion final : public transport::MemoryRegion {
 public:
  RailMemoryRegion(Bytes& use_count, MrPtr registration, std::uint64_t base_address)
      : use_count_(++use_count),
        registration_(std::move(registration)),
        base_address_(base_address) {}
  ~RailMemoryRegion() override { --use_count_; }

  transport::RemoteKey get_key() const override {
    return {fi_mr_key(registration_.get()), base_address_};
  }

 private:
  Bytes& use_count_;
  MrPtr registration_;
  std::uint64_t base_address_;
};

}  // namespace

Rail::Rail(const Nic& nic, RailLock& lock)
    : nic_(nic),
      lock_(lock),
      max_in_flight_count_(
          std::clamp<Bytes>(nic.info->tx_attr->size, 1, tuning::max_in_flight_count)),
      receive_depth_(std::clamp<Bytes>(nic.info->rx_attr->size, 1, tuning::max_receive_depth)) {
  static constinit std::mutex open_mutex;
  const std::scoped_lock open_lock(open_mutex);
  const ProcessStateGuard state_guard;
  fi_info* info = nic.info.get();

  fi_cq_attr queue_attributes{};
  queue_attributes.size = max_in_flight_count_ + receive_depth_ +
                          (info->caps & FI_TAGGED ? tuning::max_hardware_registration_count : 0);
  queue_attributes.format = FI_CQ_FORMAT_MSG;
  fi_av_attr av_attributes{};
  av_attributes.type = info->domain_attr->av_type == FI_AV_MAP ? FI_AV_MAP : FI_AV_TABLE;

  const auto open_fabric = info->fabric_attr->prov_name == tcp::provider_name
                               ? tcp::open_fabric
                               : get_library().open_fabric;
  open_object(fabric_, nic, "the fabric",
              [&](auto out) { return open_fabric(info->fabric_attr, out, nullptr); });
  open_object(domain_, nic, "a domain",
              [&](auto out) { return fi_domain(fabric_.get(), info, out, nullptr); });
  open_object(completion_queue_, nic, "a completion queue", [&](auto out) {
    fi_cq_attr waitable_attributes = queue_attributes;
    waitable_attributes.wait_obj = FI_WAIT_FD;
    if (!has_usable_descriptor(*info) ||
        fi_cq_open(get_domain(), &waitable_attributes, out, nullptr) != 0) {
      return fi_cq_open(get_domain(), &queue_attributes, out, nullptr);
    }
    fi_control(&(*out)->fid, FI_GETWAIT, &wait_fd_);
    return 0;
  });
  open_object(address_vector_, nic, "an address vector",
              [&](auto out) { return fi_av_open(get_domain(), &av_attributes, out, nullptr); });
  open_object(endpoint_, nic, "an endpoint",
              [&](auto out) { return fi_endpoint(get_domain(), info, out, nullptr); });
  check_result(fi_ep_bind(get_endpoint(), &address_vector_->fid, 0), "binding an address vector");
  check_result(fi_ep_bind(get_endpoint(), &completion_queue_->fid, FI_TRANSMIT | FI_RECV),
               "binding a completion queue");
  check_result(fi_enable(get_endpoint()), "enabling an endpoint on " + nic.name);
  register_provider_files();

  address_.network = nic.network;
  Bytes size = address_.name.size() - 1;
  check_result(fi_getname(&endpoint_->fid, address_.name.data(), &size),
               "reading an endpoint's address");

  bounce_buffers_ =
      std::vector<BounceBuffer>(needs_descriptors() ? tuning::bounce_buffer_count : 0);
  for (BounceBuffer& buffer : bounce_buffers_) {
    auto registration = try_register(buffer.memory.get(), BounceBuffer::capacity, local_access);
    if (!registration) throw_registration_error(nic, BounceBuffer::capacity, registration.error());
    buffer.registration = std::move(*registration);
  }
  endpoint_count.add();
}

bool Rail::try_prepare_wait() {
  const std::scoped_lock lock(lock_);
  fid* queue = &completion_queue_->fid;
  return wait_fd_ >= 0 && fi_trywait(fabric_.get(), &queue, 1) == 0;
}

fi_addr_t Rail::insert_address(const NicAddress& peer) {
  const std::scoped_lock lock(lock_);
  if (const auto entry = inserted_addresses_.find(peer); entry != inserted_addresses_.end()) {
    return entry->second;
  }
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  const int inserted_count =
      fi_av_insert(address_vector_.get(), peer.name.data(), 1, &address, 0, nullptr);
  check_result(inserted_count == 0 ? -FI_EADDRNOTAVAIL : inserted_count, "adding a peer's address");
  return inserted_addresses_[peer] = address;
}

std::uint64_t Rail::generate_random_key() const {
  const Bytes size = get_info().domain_attr->mr_key_size;
  const Bytes bits = size == 0 || size > 8 ? 64 : 8 * size;
  return os::generate_random_bits() >> (65 - bits);  // all ones would mean FI_KEY_NOTAVAIL
}

std::expected<MrPtr, int> Rail::try_register(const void* base, Bytes size, std::uint64_t access,
                                             KeyKind key) {
  const int mode = get_info().domain_attr->mr_mode;
  const std::uint64_t flags =
      key == KeyKind::unique && shares_cached_keys(get_info()) ? bypass_cache_flag : 0;
  const std::scoped_lock lock(lock_);
  registration_count.add();
  fid_mr* region = nullptr;
  int result = -FI_ENOKEY;  // another region has the key
  for (int attempt = 0; result == -FI_ENOKEY && attempt < 16; ++attempt) {
    const std::uint64_t requested_key = mode & FI_MR_PROV_KEY ? 0 : generate_random_key();
    result = fi_mr_reg(get_domain(), base, size, access, 0, requested_key, flags, &region, nullptr);
  }
  if (result != 0) return std::unexpected(result);
  MrPtr registration(region, {&lock_});
  if (mode & FI_MR_ENDPOINT) {
    result = fi_mr_bind(region, &endpoint_->fid, 0);
    if (result == 0) result = fi_mr_enable(region);
    if (result != 0) return std::unexpected(result);
  }
  return registration;
}

std::unique_ptr<transport::MemoryRegion> Rail::register_memory(const void* base, Bytes size,
                                                               std::uint64_t access,
                                                               Bytes& use_count, KeyKind key) {
  auto registration = try_register(base, size, access, key);
  if (!registration) {
    record_path_decision("memory that the provider cannot register", "copied, or sent in packets",
                         get_library().strerror(-registration.error()), "Raise ulimit -l.");
    return nullptr;
  }
  const bool uses_virtual_addresses = get_info().domain_attr->mr_mode & FI_MR_VIRT_ADDR;
  return std::make_unique<RailMemoryRegion>(
      use_count, std::move(*registration),
      uses_virtual_addresses ? 0 : reinterpret_cast<std::uint64_t>(base));
}

BounceLease Rail::try_lease_bounce_buffer() {
  for (BounceBuffer& buffer : bounce_buffers_) {
    if (!buffer.is_leased.exchange(true)) return BounceLease(&buffer);
  }
  return nullptr;
}

// Returns 0, or libfabric's error.
int RegisteredBuffer::try_register(Rail& rail) {
  if (rail_ == &rail) return 0;
  auto registration = rail.try_register(data(), size_, local_access);
  if (!registration) return registration.error();
  registration_ = std::move(*registration);
  rail_ = &rail;
  return 0;
}

void* RegisteredBuffer::get_descriptor(Rail& rail) {
  if (!rail.needs_descriptors()) return nullptr;
  if (const int error = try_register(rail)) throw_registration_error(rail.get_nic(), size_, error);
  return fi_mr_desc(registration_.get());
}

std::optional<LocalBuffer> RegisteredBuffer::begin_operation(Rail& rail) {
  if (!rail.needs_descriptors()) return LocalBuffer{data(), nullptr};
  if (!bounce_) {
    if (try_register(rail) == 0) return LocalBuffer{data(), fi_mr_desc(registration_.get())};
    // Only the datagrams of plain TCP are larger, and it registers no local memory.
    if (size_ > BounceBuffer::capacity) return LocalBuffer{data(), get_descriptor(rail)};
    if (!(bounce_ = rail.try_lease_bounce_buffer())) return std::nullopt;
    std::memcpy(bounce_->memory.get(), data(), size_);
  }
  return LocalBuffer{bounce_->memory.get(), fi_mr_desc(bounce_->registration.get())};
}

void RegisteredBuffer::end_operation() {
  if (!bounce_) return;
  std::memcpy(data(), bounce_->memory.get(), size_);
  bounce_.reset();
}

}  // namespace dunlin::fabric
