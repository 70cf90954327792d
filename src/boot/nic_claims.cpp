#include "boot/nic_claims.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/format.hpp"
#include "base/hash.hpp"
#include "os/local_socket.hpp"

namespace dunlin::boot {
namespace {

// Each NIC has a range of claim numbers, in which each process takes a random one.
constexpr std::int64_t claim_range_size = 1 << 24;
constexpr std::uint64_t claim_range_count = (1ULL << 38) - 1;

// A name identifies a NIC only within a network namespace. The CPUs' claims are in range 0.
std::int64_t get_first_claim_number(std::string_view nic_name) {
  struct stat network_namespace{};
  stat("/proc/self/ns/net", &network_namespace);
  const std::uint64_t hash =
      hash_text(format_text("{} {} {}", geteuid(), network_namespace.st_ino, nic_name));
  return static_cast<std::int64_t>(1 + hash % claim_range_count) * claim_range_size;
}

}  // namespace

void NicClaims::claim_nic(std::string_view name) const {
  add_claim(get_first_claim_number(name) +
            static_cast<std::int64_t>(os::generate_random_bits() % claim_range_size));
}

int NicClaims::count_nic_claims(std::string_view name) const {
  const std::int64_t first = get_first_claim_number(name);
  return count_claims(first, first + claim_range_size);
}

}  // namespace dunlin::boot
