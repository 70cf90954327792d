#include "transport/fabric/provider/provider.hpp"

#include <fnmatch.h>
#include <netinet/in.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/path_decisions.hpp"
#include "os/text_file.hpp"
#include "transport/fabric/provider/process_state_guard.hpp"
#include "transport/fabric/tcp/tcp_provider.hpp"
#include "transport/fabric/tuning.hpp"
#include "transport/fabric/wire.hpp"

namespace dunlin::fabric {
namespace {

// Best first. The last is never selected.
enum class ProviderClass { hardware, tcp, layered_tcp, sockets, udp, unsupported };

ProviderClass classify_provider(const fi_info& info) {
  const std::string_view name = info.fabric_attr->prov_name;
  const std::string_view core = name.substr(0, name.find(';'));
  const std::string_view fabric = info.fabric_attr->name;
  // efa-direct reports the limit of its RMA, but sends only 8 KiB. Its NICs are also listed as efa.
  if (info.ep_attr->max_msg_size < min_datagram_bytes || fabric == "efa-direct") {
    return ProviderClass::unsupported;
  }
  if (core == "tcp" || core == "net" || core == tcp::provider_name) {
    return core == name ? ProviderClass::tcp : ProviderClass::layered_tcp;
  }
  if (core == "sockets") return ProviderClass::sockets;
  // psm3 also lists plain Ethernet NICs, through sockets.
  if (core == "udp" || fabric.starts_with("TCP-") || fabric.starts_with("UDP-")) {
    return ProviderClass::udp;
  }
  // These reach no other host, and leave files in /dev/shm.
  if (core == "shm" || core == "sm2" || core == "lnx") return ProviderClass::unsupported;
  return ProviderClass::hardware;
}

bool has_environment_variable(std::predicate<std::string_view> auto matches_name) {
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    if (matches_name(variable.substr(0, variable.find('=')))) return true;
  }
  return false;
}

// A user who configures libfabric's TCP provider, as with a port range, gets that one. The choice
// of an interface applies to both.
bool allows_builtin_tcp() {
  return get_config().allows_builtin_tcp && !has_environment_variable([](std::string_view name) {
           return (name.starts_with("FI_TCP_") || name.starts_with("FI_NET_")) &&
                  !name.ends_with("_IFACE");
         });
}

// libfabric 1.17 ships two TCP providers: `tcp`, which needs the slow ofi_rxm layer, and its
// successor `net`, which took the name `tcp` in 1.18. While this exists, a plain FI_PROVIDER=tcp
// admits both, unless other variables show that the older one is meant.
class TcpProviderAliasGuard {
 public:
  TcpProviderAliasGuard() {
    const char* requested_provider = std::getenv("FI_PROVIDER");
    is_widened_ = requested_provider && std::string_view(requested_provider) == "tcp" &&
                  get_library().version == FI_VERSION(1, 17) &&
                  !has_environment_variable([](std::string_view name) {
                    return name.starts_with("FI_TCP_") || name.starts_with("FI_OFI_RXM_");
                  });
    if (is_widened_) setenv("FI_PROVIDER", "tcp,net", 1);
  }
  TcpProviderAliasGuard(const TcpProviderAliasGuard&) = delete;
  TcpProviderAliasGuard& operator=(const TcpProviderAliasGuard&) = delete;
  ~TcpProviderAliasGuard() {
    if (is_widened_) setenv("FI_PROVIDER", "tcp", 1);
  }

 private:
  bool is_widened_;
};

struct ProviderHints {
  std::uint64_t caps;
  std::uint64_t order = 0;
};

// Nodes can share a host, and each rank monitors the next over the network, so both are needed.
constexpr std::uint64_t local_and_remote = FI_LOCAL_COMM | FI_REMOTE_COMM;

// efa caches only the registrations that it makes itself, for the buffers of sends, receives and
// RMA operations that come without a descriptor. With FI_MR_LOCAL it opens no cache at all.
bool prefers_implicit_registration(std::string_view provider) {
  return provider == "efa" && get_config().allows_tagged_rendezvous;
}

// Datagrams carry sequence numbers, so no order is asked of sends. Nor is a size: opx would
// make that the limit of its RMA.
InfoPtr query_providers(ProviderHints provider_hints, std::uint64_t scope,
                        const char* provider = nullptr) {
  const InfoPtr hints(get_library().dupinfo(nullptr));
  hints->caps = FI_MSG | scope | provider_hints.caps;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = provider_hints.order;
  hints->tx_attr->op_flags = provider_hints.caps ? FI_DELIVERY_COMPLETE : 0;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (provider) hints->fabric_attr->prov_name = strdup(provider);
  if (provider && prefers_implicit_registration(provider)) {
    hints->caps |= FI_TAGGED;
    hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
  }

  fi_info* found = nullptr;
  const int result = get_library().getinfo(api_version, nullptr, nullptr, 0, hints.get(), &found);
  if (result != -FI_ENODATA) check_result(result, "looking for providers");
  return InfoPtr(found);
}

// Returns the first fi_info of the best class, or null if none is supported.
const fi_info* find_best_info(const InfoPtr& infos) {
  const fi_info* best = nullptr;
  for (const fi_info* info = infos.get(); info; info = info->next) {
    if (classify_provider(*info) < (best ? classify_provider(*best) : ProviderClass::unsupported)) {
      best = info;
    }
  }
  return best;
}

// One provider may list fi_infos of several classes, which cannot communicate with each other.
bool are_compatible(const fi_info& a, const fi_info& b) {
  return std::string_view(a.fabric_attr->prov_name) == b.fabric_attr->prov_name &&
         classify_provider(a) == classify_provider(b);
}

struct ProviderList {
  InfoPtr infos;
  std::uint64_t scope = 0;  // that they were found with
};

// Providers that use sockets omit the loopback interface if asked for FI_REMOTE_COMM, so they are
// asked for no scope.
ProviderList find_providers(ProviderHints provider_hints) {
  InfoPtr infos = query_providers(provider_hints, local_and_remote);
  const fi_info* best = find_best_info(infos);
  if (best && classify_provider(*best) == ProviderClass::hardware)
    return {std::move(infos), local_and_remote};
  return {query_providers(provider_hints, 0)};
}

// Atomics are used if the best provider has them, but are no reason to select a slower one.
InfoPtr request_optional_capabilities(InfoPtr infos, std::uint64_t scope) {
  const fi_info& best = *find_best_info(infos);
  // In libfabric 1.17 and 2.6, ofi_rxd crashes on an atomic that follows a write of several
  // packets.
  if (std::string_view(best.fabric_attr->prov_name).ends_with(";ofi_rxd")) return infos;
  constexpr auto common_order = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW;
  // Plain TCP has none, though 1.17 claims them. It is asked for its order and tags instead.
  const std::vector<ProviderHints> hint_sets =
      classify_provider(best) == ProviderClass::tcp
          ? std::vector<ProviderHints>{{FI_RMA | FI_TAGGED, FI_ORDER_SAW | FI_ORDER_WAW}}
          : std::vector<ProviderHints>{{FI_RMA | FI_ATOMIC, common_order | FI_ORDER_ATOMIC_WAR},
                                       {FI_RMA | FI_ATOMIC, common_order},
                                       {FI_RMA | FI_ATOMIC},
                                       {FI_RMA}};
  for (const ProviderHints provider_hints : hint_sets) {
    InfoPtr extended = query_providers(provider_hints, scope, best.fabric_attr->prov_name);
    if (const fi_info* info = find_best_info(extended); info && are_compatible(*info, best)) {
      return extended;
    }
  }
  return infos;
}

// An order holds for the data only up to a stated size.
transport::Capabilities read_capabilities(const fi_info& info) {
  const auto is_ordered = [&](std::uint64_t flags, Bytes max_bytes) {
    return (info.tx_attr->msg_order & flags) && max_bytes >= max_atomic_bytes;
  };
  const bool has_rma = info.caps & FI_RMA;
  const bool is_software = classify_provider(info) != ProviderClass::hardware;
  const fi_ep_attr& limits = *info.ep_attr;
  return {.provider = info.fabric_attr->prov_name,
          .has_rma = has_rma,
          .can_register_address_space = has_rma && !(info.domain_attr->mr_mode & FI_MR_ALLOCATED),
          .needs_remote_progress = is_software,
          .prefers_packets = is_software,
          .has_coherent_atomics = is_software,
          .orders_read_after_read = is_ordered(FI_ORDER_ATOMIC_RAR | FI_ORDER_RAR, SIZE_MAX),
          .orders_read_after_write =
              is_ordered(FI_ORDER_ATOMIC_RAW | FI_ORDER_RAW, limits.max_order_raw_size),
          .orders_write_after_read =
              is_ordered(FI_ORDER_ATOMIC_WAR | FI_ORDER_WAR, limits.max_order_war_size),
          .orders_write_after_write =
              is_ordered(FI_ORDER_ATOMIC_WAW | FI_ORDER_WAW, limits.max_order_waw_size)};
}

std::string format_pci_address(const fi_info& info) {
  if (!info.nic || !info.nic->bus_attr || info.nic->bus_attr->bus_type != FI_BUS_PCI) return {};
  const fi_pci_attr& pci = info.nic->bus_attr->attr.pci;
  return format_text("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id,
                     pci.function_id);
}

bool is_usable(const fi_info& info) {
  if (info.nic && info.nic->link_attr && info.nic->link_attr->state == FI_LINK_DOWN) return false;
  if (info.addr_format != FI_SOCKADDR_IN6 || !info.src_addr) return true;
  return !IN6_IS_ADDR_LINKLOCAL(&static_cast<const sockaddr_in6*>(info.src_addr)->sin6_addr);
}

// A NIC is listed once for each of its addresses and protocols. IPv4 is preferred, then the first.
std::vector<Nic> list_nics(const InfoPtr& infos) {
  const fi_info& best = *find_best_info(infos);
  std::vector<Nic> nics;
  for (const bool ipv6 : {false, true}) {
    for (const fi_info* info = infos.get(); info; info = info->next) {
      if (!are_compatible(*info, best) || !is_usable(*info)) continue;
      if ((info->addr_format == FI_SOCKADDR_IN6) != ipv6) continue;
      Nic nic{info->domain_attr->name, format_pci_address(*info),
              hash_text(info->fabric_attr->name), false, InfoPtr(get_library().dupinfo(info))};
      nic.info->tx_attr->op_flags = 0;  // each operation says what its completion means
      const auto is_duplicate = [&](const Nic& other) {
        return other.name == nic.name ||
               (!nic.pci_address.empty() && other.pci_address == nic.pci_address);
      };
      if (std::ranges::none_of(nics, is_duplicate)) nics.push_back(std::move(nic));
    }
  }
  std::ranges::sort(nics, [](const Nic& a, const Nic& b) { return a.name < b.name; });
  return nics;
}

// Bridges are mostly those of containers, which lead to no other host.
std::tuple<bool, bool, bool, std::int64_t> get_nic_score(const Nic& nic, bool is_loopback_only) {
  const fi_info& info = *nic.info;
  if (classify_provider(info) == ProviderClass::hardware) {
    return {true, true, true, info.nic && info.nic->link_attr ? info.nic->link_attr->speed : 0};
  }
  const std::string directory = "/sys/class/net/" + nic.name;
  const bool is_bridge = access((directory + "/bridge").c_str(), F_OK) == 0;
  const std::string speed = os::read_text_file(directory + "/speed").value_or("0");
  return {(nic.name == "lo") == is_loopback_only, !is_bridge, info.addr_format != FI_SOCKADDR_IN6,
          std::strtoll(speed.c_str(), nullptr, 10)};
}

void mark_candidates(std::vector<Nic>& nics, std::string_view provider, bool is_loopback_only) {
  const std::string pattern = get_config().nic_pattern;
  std::string names;
  auto best = get_nic_score(nics.front(), is_loopback_only);
  for (const Nic& nic : nics) best = std::max(best, get_nic_score(nic, is_loopback_only));
  for (Nic& nic : nics) {
    nic.is_candidate = pattern.empty()
                           ? get_nic_score(nic, is_loopback_only) == best
                           : fnmatch(pattern.c_str(), nic.name.c_str(), FNM_EXTMATCH) == 0;
    names += " " + nic.name;
  }
  if (std::ranges::none_of(nics, [](const Nic& nic) { return nic.is_candidate; })) {
    fail(ErrorClass::other, "DUNLIN_NICS={} matches no NIC of provider {}, which has:{}", pattern,
         provider, names);
  }
}

void record_provider_choice(std::string_view provider, const char* requested_provider) {
  const std::uint32_t version = get_library().version;
  const bool is_builtin = provider == tcp::provider_name;
  std::string reason =
      format_text("{} in libfabric {}.{}", is_builtin ? "faster than any" : "the fastest",
                  FI_MAJOR(version), FI_MINOR(version));
  if (requested_provider) reason += format_text(" for FI_PROVIDER={}", requested_provider);
  if (provider == "net") reason += "; later versions call it tcp";
  const bool is_fallback =
      !requested_provider && (is_builtin || provider == "net" || provider.starts_with("tcp"));
  record_path_decision("network provider", provider, reason,
                       is_fallback ? "If the hosts have RDMA NICs, use a libfabric that has their "
                                     "provider; fi_info -l lists those."
                                   : "");
}

}  // namespace

Provider select_provider(bool is_loopback_only) {
  const ProcessStateGuard state_guard;
  auto [infos, scope] = [] {
    {
      const TcpProviderAliasGuard alias_guard;  // libfabric reads its variables in the first call
      if (ProviderList list = find_providers({FI_RMA}); find_best_info(list.infos)) return list;
    }
    return find_providers({0});
  }();
  const char* requested_provider = std::getenv("FI_PROVIDER");
  if (!find_best_info(infos)) {
    fail(ErrorClass::other,
         "libfabric has no provider of reliable datagrams between hosts{}; `fi_info` lists them",
         requested_provider ? format_text(" for FI_PROVIDER={}", requested_provider) : "");
  }
  if (find_best_info(infos)->caps & FI_RMA)
    infos = request_optional_capabilities(std::move(infos), scope);
  std::string name = find_best_info(infos)->fabric_attr->prov_name;
  const ProviderClass provider_class = classify_provider(*find_best_info(infos));
  const bool is_tcp = provider_class == ProviderClass::tcp;
  const bool is_builtin = is_tcp && allows_builtin_tcp();

  std::vector<Nic> nics = list_nics(infos);
  if (nics.empty()) fail(ErrorClass::other, "no NIC of libfabric's provider {} is up", name);
  if (is_builtin) {
    for (Nic& nic : nics) tcp::adopt_info(*nic.info);
    name = tcp::provider_name;
  }
  mark_candidates(nics, name, is_loopback_only);
  record_provider_choice(name, requested_provider);

  const fi_info& info = *nics.front().info;
  const bool uses_tcp =
      provider_class >= ProviderClass::tcp && provider_class <= ProviderClass::sockets;
  constexpr std::uint64_t stream_order = FI_ORDER_SAW | FI_ORDER_WAW;
  return {.capabilities = read_capabilities(info),
          .nics = std::move(nics),
          .max_datagram_bytes = is_tcp ? 2 * stream_unit_bytes : min_datagram_bytes,
          .max_batch_bytes = is_tcp ? tuning::tcp_batch_bytes : tuning::default_batch_bytes,
          .is_software = provider_class != ProviderClass::hardware,
          .uses_tcp = uses_tcp,
          .needs_connection_probe = uses_tcp && !is_builtin,
          .is_single_stream = is_tcp && (info.tx_attr->msg_order & stream_order) == stream_order,
          .uses_tagged_rendezvous = prefers_implicit_registration(name) &&
                                    (info.caps & FI_TAGGED) &&
                                    !(info.domain_attr->mr_mode & FI_MR_LOCAL)};
}

}  // namespace dunlin::fabric
