// The primary NICs of the processes of this user on this host, of all jobs.
#pragma once

#include <string_view>

#include "os/host_claims.hpp"

namespace dunlin::boot {

class NicClaims : private os::HostClaims {
 public:
  using HostClaims::lock;
  using HostClaims::unlock;

  // The claim lasts as long as this object.
  void claim_nic(std::string_view name) const;
  // The claims of other objects.
  int count_nic_claims(std::string_view name) const;
};

}  // namespace dunlin::boot
