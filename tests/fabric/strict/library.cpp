// The library's exported functions, and what its provider says about itself.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <print>
#include <string>
#include <string_view>
#include <utility>

#include "strict.hpp"

namespace dunlin::strict {
namespace {

constexpr std::uint32_t api_version = FI_VERSION(1, 17);

template <class Function>
Function* get_real_function(Function* /*mock*/, const char* name, const char* version) {
  static void* const library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
  require(library, "the real libfabric does not load");
  return reinterpret_cast<Function*>(dlvsym(library, name, version));
}

void replace_string(char*& field, const std::string& text) {
  std::free(field);
  field = strdup(text.c_str());
}

std::string get_provider_name() {
  return get_profile().is_verbs ? "verbs;ofi_rxm" : get_profile().is_efa ? "efa" : "strict";
}

bool can_satisfy(const fi_info& hints) {
  const Profile& profile = get_profile();
  const char* provider = hints.fabric_attr->prov_name;
  return (!provider || provider == get_provider_name()) &&
         !(hints.caps & ~(profile.caps | FI_LOCAL_COMM | FI_REMOTE_COMM)) &&
         !(hints.tx_attr->msg_order & ~profile.order) && (hints.mode & FI_CONTEXT2) &&
         !(profile.mr_mode & ~hints.domain_attr->mr_mode) && hints.ep_attr->type == FI_EP_RDM &&
         hints.ep_attr->max_msg_size <= max_message_bytes;
}

fi_info* describe_nic(long index, const fi_info& hints) {
  fi_info* info = fi_dupinfo(get_real_info());
  replace_string(info->fabric_attr->prov_name, loses_first_sends() ? "tcp" : get_provider_name());
  replace_string(info->domain_attr->name, "strict" + std::to_string(index));
  info->caps = hints.caps;
  info->mode = FI_CONTEXT2;
  info->domain_attr->mr_mode = get_profile().mr_mode;
  if (get_profile().is_efa) info->domain_attr->mr_mode |= hints.domain_attr->mr_mode & FI_MR_LOCAL;
  info->domain_attr->mr_key_size = get_profile().key_size;
  info->ep_attr->max_msg_size = max_message_bytes;
  info->ep_attr->max_order_raw_size = info->ep_attr->max_order_waw_size =
      get_profile().order ? max_message_bytes : 0;
  info->tx_attr->msg_order = info->rx_attr->msg_order = hints.tx_attr->msg_order;
  info->tx_attr->inject_size = max_inject_bytes;
  info->tx_attr->size = transmit_depth;
  info->rx_attr->size = receive_depth;
  return info;
}

}  // namespace

void require(bool condition, const char* violation) {
  if (condition) return;
  std::println(stderr, "strict provider: {}", violation);
  std::abort();
}

long read_number_variable(const char* variable, long default_value) {
  const char* value = std::getenv(variable);
  return value ? std::strtol(value, nullptr, 10) : default_value;
}

bool loses_first_sends() {
  static const bool loses = read_number_variable("STRICT_LOSSY", 0) == 2;
  return loses;
}

const Profile& get_profile() {
  static const Profile chosen = []() -> Profile {
    const char* value = std::getenv("STRICT_PROFILE");
    const std::string_view name = value ? value : "verbs";
    constexpr std::uint64_t all = FI_MSG | FI_RMA | FI_ATOMIC;
    if (name == "messages") return {FI_MR_LOCAL, 8, FI_MSG, 0};
    if (name == "cxi") {
      return {FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, all,
              FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW};
    }
    if (name == "efa") {
      return {
          FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 8, all | FI_TAGGED, 0, false, true};
    }
    require(name == "verbs", "STRICT_PROFILE is none of verbs, cxi, efa and messages");
    return {FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 8, all, 0, true};
  }();
  return chosen;
}

fi_info* get_real_info() {
  static fi_info* const loopback = [] {
    unsetenv("FI_PROVIDER");
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);  // opens faster
    fi_info* hints = fi_dupinfo(nullptr);
    hints->caps = FI_MSG | FI_RMA | FI_ATOMIC | (get_profile().caps & FI_TAGGED);
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    replace_string(hints->fabric_attr->prov_name,
                   fi_version() == api_version ? "net;ofi_rxm" : "tcp;ofi_rxm");
    fi_info* found = nullptr;
    const int result = get_real_function(fi_getinfo, "fi_getinfo", "FABRIC_1.3")(
        api_version, "127.0.0.1", nullptr, FI_SOURCE, hints, &found);
    require(result == 0, "the real libfabric has no TCP provider");
    fi_freeinfo(hints);
    return found;
  }();
  return loopback;
}

}  // namespace dunlin::strict

using namespace dunlin::strict;

std::uint32_t fi_version() { return get_real_function(fi_version, "fi_version", "FABRIC_1.0")(); }
const char* fi_strerror(int error) {
  return get_real_function(fi_strerror, "fi_strerror", "FABRIC_1.0")(error);
}
void fi_freeinfo(fi_info* info) {
  get_real_function(fi_freeinfo, "fi_freeinfo", "FABRIC_1.3")(info);
}
fi_info* fi_dupinfo(const fi_info* info) {
  return get_real_function(fi_dupinfo, "fi_dupinfo", "FABRIC_1.3")(info);
}

int fi_getinfo(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
               std::uint64_t /*flags*/, const fi_info* hints, fi_info** info) {
  *info = nullptr;
  if (!can_satisfy(*hints)) return -FI_ENODATA;
  // Listed first, as the real ones are: a limited mode of the first NIC, and a NIC without RDMA.
  for (const auto& [fabric, nic_name] :
       {std::pair("efa-direct", "strict0"), {"TCP-IP", "ethernet"}}) {
    if (loses_first_sends()) break;
    *info = describe_nic(0, *hints);
    replace_string((*info)->fabric_attr->name, std::string(fabric));
    replace_string((*info)->domain_attr->name, std::string(nic_name));
    info = &(*info)->next;
  }
  for (long index = 0; index < read_number_variable("STRICT_NICS", 2); ++index) {
    *info = describe_nic(index, *hints);
    info = &(*info)->next;
  }
  return 0;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  require(std::strcmp(attributes->name, get_real_info()->fabric_attr->name) == 0,
          "an unsupported fi_info was selected");
  const int result = get_real_function(fi_fabric, "fi_fabric", "FABRIC_1.1")(
      get_real_info()->fabric_attr, fabric, context);
  if (result == 0) wrap_operations(**fabric);
  return result;
}
