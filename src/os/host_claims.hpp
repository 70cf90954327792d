// Claims on numbered resources, which all processes of the host can count. A claim is a shared lock
// on one byte of a file in /sys, so it needs no file of its own and no permission, and it ends with
// its process, however that terminates. Without /sys there are no claims.
#pragma once

#include <cstdint>

#include "os/fd.hpp"

namespace dunlin::os {

class HostClaims {
 public:
  HostClaims();

  // Excludes other processes between their counts and their claims. It gives up after a second, so
  // that a stopped process blocks no other.
  void lock() const;
  void unlock() const;

  // `number` is not negative. The claim lasts as long as this object.
  void add_claim(std::int64_t number) const;
  // The claims of other objects in [first, end). Equal numbers count once, and so do consecutive
  // ones of one object.
  int count_claims(std::int64_t first, std::int64_t end) const;

 private:
  Fd file_;
};

}  // namespace dunlin::os
