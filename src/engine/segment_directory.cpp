#include "engine/segment_directory.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "boot/job.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin {
namespace {

constexpr std::string_view address_key = "segment";

// Everything that decides whether processes may open each other's /proc/PID/fd: see "Ptrace access
// mode checking" in ptrace(2). Null if they may not even if it is equal.
std::optional<std::string> describe_credentials() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  if (prctl(PR_GET_DUMPABLE) != 1 || getuid() != geteuid() || getgid() != getegid() ||
      syscall(SYS_capget, &header, capabilities.data()) != 0) {
    return std::nullopt;
  }
  std::string text = format_text("{} {} {}", getuid(), getgid(),
                                 os::read_text_file("/proc/self/attr/current").value_or(""));
  for (const __user_cap_data_struct& word : capabilities) {
    if (word.effective != word.permitted) return std::nullopt;
    text += format_text(" {}", word.permitted);
  }
  return text;
}

// False if /proc is absent or belongs to another pid namespace.
bool has_own_procfs() {
  std::array<char, 16> target{};
  return readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
         os::parse_int(target.data()) == getpid();
}

// Equal for processes of one host that can open each other's segment. 0 if no other process can.
std::uint64_t compute_host_id() {
  const std::optional<std::string> credentials = describe_credentials();
  if (!credentials || !has_own_procfs()) return 0;
  std::string text =
      format_text("{} {} {}", *credentials, os::get_host_name(),
                  os::read_text_file("/proc/sys/kernel/random/boot_id").value_or(""));
  for (const char* path : {"/proc/self/ns/pid", "/proc/self/ns/net", "/proc/self/ns/user"}) {
    struct stat status{};
    stat(path, &status);
    text += format_text(" {}", status.st_ino);
  }
  return hash_text(text) | 1;
}

// Sharing must be transitive, and the nodes of one host share no memory.
bool has_split_host(const boot::Placement& placement) {
  return placement.node_count != placement.host_count;
}

SegmentAddress read_local_address(const shm::SharedSegment& segment, int local_index,
                                  std::uint64_t host_id) {
  const shm::RankControlBlock& control_block = segment.get_control_block(local_index);
  const pid_t pid = control_block.pid.load(std::memory_order_acquire);
  return {.host_id = host_id,
          .token = control_block.token,
          .pid = pid,
          .segment_fd = control_block.segment_fd,
          .local_index = local_index,
          .node_size = segment.get_rank_count()};
}

}  // namespace

void publish_segment_address(const boot::Placement& placement, const shm::SharedSegment& segment) {
  if (has_split_host(placement)) return;
  const SegmentAddress address =
      read_local_address(segment, placement.local_index, compute_host_id());
  boot::get_job().put_value(address_key, {reinterpret_cast<const char*>(&address), sizeof address});
}

std::uint64_t SegmentDirectory::get_own_host_id() {
  return get_host_id(placement_.node_count == 1 ? 0 : placement_.node_by_rank[placement_.rank]);
}

SegmentAddress SegmentDirectory::get_address(Rank rank) {
  if (placement_.node_count == 1) return read_local_address(segment_, rank, get_own_host_id());
  return get_host_id(placement_.node_by_rank[rank]) == 0 ? SegmentAddress{}
                                                         : get_published_address(rank);
}

// A node has the host id that all its ranks have published, unless another node has it too: a
// launcher treats two names of one host as two hosts.
std::uint64_t SegmentDirectory::get_host_id(int node_index) {
  if (has_split_host(placement_)) return 0;
  if (nodes_.empty()) {
    nodes_.resize(placement_.node_count);
    if (placement_.node_count == 1) {
      nodes_[0].host_id = compute_host_id();
    } else {
      for (Rank rank = 0; rank < placement_.size; ++rank) {
        nodes_[placement_.node_by_rank[rank]].ranks.push_back(rank);
      }
    }
  }
  Node& node = nodes_[node_index];
  if (!node.host_id) {
    const std::uint64_t host_id = get_published_address(node.ranks[0]).host_id;
    const auto has_same_id = [&](Rank rank) {
      return get_published_address(rank).host_id == host_id;
    };
    const bool is_valid = std::ranges::all_of(node.ranks, has_same_id) &&
                          std::ranges::count_if(nodes_, [&](const Node& other) {
                            return has_same_id(other.ranks[0]);
                          }) == 1;
    node.host_id = is_valid ? host_id : 0;
  }
  return *node.host_id;
}

const SegmentAddress& SegmentDirectory::get_published_address(Rank rank) {
  if (const auto entry = published_addresses_.find(rank); entry != published_addresses_.end()) {
    return entry->second;
  }
  const std::string value = boot::get_job().get_value(rank, address_key);
  SegmentAddress address{};
  if (value.size() != sizeof address) {
    fail(ErrorClass::intern, "the segment address of rank {} has {} bytes, expected {}", rank,
         value.size(), sizeof address);
  }
  std::memcpy(&address, value.data(), sizeof address);
  return published_addresses_[rank] = address;
}

}  // namespace dunlin
