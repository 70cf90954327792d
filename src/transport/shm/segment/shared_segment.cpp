#include "transport/shm/segment/shared_segment.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "os/shared_file.hpp"
#include "transport/shm/tuning.hpp"

namespace dunlin::shm {

struct alignas(4_KiB) SharedSegment::Header {
  struct Arena {
    Bytes offset;
    Bytes size;
  };

  std::atomic<Bytes> arena_bytes;
  std::atomic<std::uint32_t> arena_count;
  // Indexed from 1. An arena's creator writes its entry before it publishes any offset into it.
  std::array<Arena, max_arena_count> arenas;
};

bool RankControlBlock::has_terminated() const {
  const pid_t owner = pid.load(std::memory_order_acquire);
  return owner != 0 && kill(owner, 0) != 0 && errno == ESRCH;
}

SharedSegment::SharedSegment(int fd, int rank_count) : fd_(fd), rank_count_(rank_count) {
  const Bytes fifos_offset =
      sizeof(Header) + round_up(rank_count * sizeof(RankControlBlock), 4_KiB);
  fixed_size_ =
      round_up(fifos_offset + fifo_memory_bytes * vci_count * rank_count, os::get_page_size());
  os::grow_file(fd, fixed_size_);
  std::byte* start = os::map_file(fd, 0, fixed_size_);
  header_ = reinterpret_cast<Header*>(start);
  control_blocks_ = reinterpret_cast<RankControlBlock*>(start + sizeof(Header));
  fifos_ = start + fifos_offset;
  // calloc leaves the pages untouched.
  arena_addresses_ =
      static_cast<std::atomic<std::byte*>*>(std::calloc(max_arena_count, sizeof *arena_addresses_));
}

SharedSegment::~SharedSegment() {
  for (std::uint32_t arena = 1; arena < get_arena_limit(); ++arena) {
    if (std::byte* start = arena_addresses_[arena].load(std::memory_order_relaxed)) {
      munmap(start, header_->arenas[arena].size);
    }
  }
  munmap(header_, fixed_size_);
  std::free(arena_addresses_);
}

std::byte* SharedSegment::get_fifo_memory(int local_index, int vci_index) const {
  return fifos_ + fifo_memory_bytes * (vci_index * rank_count_ + local_index);
}

SharedOffset SharedSegment::add_arena(Bytes size) {
  const std::uint64_t arena = header_->arena_count.fetch_add(1, std::memory_order_relaxed) + 1;
  if (arena >= max_arena_count) {
    fail(ErrorClass::no_mem, "this node has reached its maximum of {} shared-memory arenas",
         max_arena_count - 1);
  }
  const Bytes offset =
      fixed_size_ + header_->arena_bytes.fetch_add(size, std::memory_order_relaxed);
  os::grow_file(fd_, offset + size);
  header_->arenas[arena] = {offset, size};
  return SharedOffset{arena << offset_bits};
}

Bytes SharedSegment::get_file_offset(SharedOffset shared_offset) const {
  const auto bits = static_cast<std::uint64_t>(shared_offset);
  return header_->arenas[bits >> offset_bits].offset + bits % (1ULL << offset_bits);
}

bool SharedSegment::discard_pages(SharedOffset start, Bytes size) {
  return os::discard_pages(fd_, get_file_offset(start), resolve(start), size);
}

bool SharedSegment::try_map_all_arenas() {
  for (std::uint32_t arena = 1; arena < get_arena_limit(); ++arena) {
    if (header_->arenas[arena].size > 0 &&
        !try_resolve(SharedOffset{Bytes{arena} << offset_bits})) {
      return false;
    }
  }
  return true;
}

std::uint32_t SharedSegment::get_arena_limit() const {
  const std::uint32_t count = header_->arena_count.load(std::memory_order_relaxed);
  return std::min<std::uint32_t>(count + 1, max_arena_count);
}

bool SharedSegment::try_map_arena(std::uint64_t arena) try {
  const Bytes size = header_->arenas[arena].size;
  const Bytes max_bytes = os::get_address_space_limit().value_or(SIZE_MAX) / 4;
  if (optional_mapped_bytes_.load(std::memory_order_relaxed) + size > max_bytes) return false;
  map_arena(arena);
  optional_mapped_bytes_.fetch_add(size, std::memory_order_relaxed);
  return true;
} catch (const Error&) {
  return false;
}

std::byte* SharedSegment::map_arena(std::uint64_t arena) {
  const std::scoped_lock lock(mapping_mutex_);
  std::byte* start = arena_addresses_[arena].load(std::memory_order_relaxed);
  if (!start) {
    start = os::map_file(fd_, header_->arenas[arena].offset, header_->arenas[arena].size);
    arena_addresses_[arena].store(start, std::memory_order_release);
  }
  return start;
}

}  // namespace dunlin::shm
