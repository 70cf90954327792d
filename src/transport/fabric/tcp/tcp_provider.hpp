// The built-in TCP provider, behind the part of libfabric's interface that a Rail uses. It
// replaces libfabric's own, whose fi_info still describes the NIC.
#pragma once

#include <rdma/fabric.h>

#include <string_view>

namespace dunlin::fabric::tcp {

constexpr std::string_view provider_name = "builtin_tcp";

// Makes the fi_info of libfabric's TCP provider describe this one.
void adopt_info(fi_info& info);

// As fi_fabric. A domain has one endpoint, one completion queue and one address vector.
int open_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context);

}  // namespace dunlin::fabric::tcp
