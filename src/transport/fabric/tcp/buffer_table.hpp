// The memory that an endpoint's peers may fill or read: posted receives and registered regions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/types.hpp"

namespace dunlin::fabric::tcp {

struct CompletionEntry {
  void* context;
  Bytes received_bytes = 0;
  int error = 0;
};
using CompletionQueue = std::deque<CompletionEntry>;

struct PostedBuffer {
  std::span<std::byte> memory;
  void* context = nullptr;
};

struct Region {
  std::uintptr_t address;
  Bytes size;
  std::uint64_t access;  // libfabric's flags
  Bytes use_count = 0;   // frames that are being received into it or sent from it
};

class BufferTable {
 public:
  explicit BufferTable(CompletionQueue& completions) : completions_(completions) {}

  void post_receive(PostedBuffer buffer) { receives_.push_back(buffer); }
  // The most recently posted one, which is the most likely to be in the cache.
  std::optional<PostedBuffer> take_receive();
  // The start of that buffer, or nothing.
  std::span<std::byte> peek_receive(Bytes max_bytes) const {
    const std::span memory = receives_.empty() ? std::span<std::byte>() : receives_.back().memory;
    return memory.first(std::min(memory.size(), max_bytes));
  }

  // At most one receive and one message may have the same tag at a time.
  void post_tagged_receive(std::uint64_t tag, PostedBuffer buffer);
  std::optional<PostedBuffer> take_tagged_receive(std::uint64_t tag);
  // Does nothing once its message has begun to arrive.
  void cancel_tagged_receive(void* context);
  void add_unexpected_message(std::uint64_t tag, std::vector<std::byte> data);

  // Returns false if another region has the key.
  bool try_add_region(std::uint64_t key, Region region) {
    return regions_.try_emplace(key, region).second;
  }
  // Returns its use count.
  Bytes remove_region(std::uint64_t key) { return regions_.extract(key).mapped().use_count; }
  // Empty unless the region of `key` contains the range and permits `access`.
  std::optional<std::span<std::byte>> acquire_region(std::uint64_t key, std::uint64_t offset,
                                                     Bytes size, std::uint64_t access);
  void release_region(std::uint64_t key) { --regions_.at(key).use_count; }

 private:
  void complete_by_copy(PostedBuffer buffer, std::span<const std::byte> data);

  CompletionQueue& completions_;
  std::vector<PostedBuffer> receives_;
  std::unordered_map<std::uint64_t, PostedBuffer> tagged_receives_;
  std::unordered_map<std::uint64_t, std::vector<std::byte>> unexpected_messages_;  // by tag
  std::unordered_map<std::uint64_t, Region> regions_;                              // by key
};

}  // namespace dunlin::fabric::tcp
