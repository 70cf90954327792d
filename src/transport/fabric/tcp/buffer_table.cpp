#include "transport/fabric/tcp/buffer_table.hpp"

#include <algorithm>
#include <cerrno>

namespace dunlin::fabric::tcp {

std::optional<PostedBuffer> BufferTable::take_receive() {
  if (receives_.empty()) return std::nullopt;
  const PostedBuffer buffer = receives_.back();
  receives_.pop_back();
  return buffer;
}

void BufferTable::post_tagged_receive(std::uint64_t tag, PostedBuffer buffer) {
  if (const auto message = unexpected_messages_.extract(tag)) {
    return complete_by_copy(buffer, message.mapped());
  }
  tagged_receives_.emplace(tag, buffer);
}

std::optional<PostedBuffer> BufferTable::take_tagged_receive(std::uint64_t tag) {
  const auto receive = tagged_receives_.extract(tag);
  return receive ? std::optional(receive.mapped()) : std::nullopt;
}

void BufferTable::cancel_tagged_receive(void* context) {
  const auto has_context = [&](const auto& entry) { return entry.second.context == context; };
  if (std::erase_if(tagged_receives_, has_context) > 0) {
    completions_.push_back({.context = context, .error = ECANCELED});
  }
}

void BufferTable::add_unexpected_message(std::uint64_t tag, std::vector<std::byte> data) {
  if (const auto buffer = take_tagged_receive(tag)) return complete_by_copy(*buffer, data);
  unexpected_messages_.emplace(tag, std::move(data));
}

void BufferTable::complete_by_copy(PostedBuffer buffer, std::span<const std::byte> data) {
  if (data.size() > buffer.memory.size()) {
    return completions_.push_back({.context = buffer.context, .error = EMSGSIZE});
  }
  std::ranges::copy(data, buffer.memory.begin());
  completions_.push_back({buffer.context, data.size()});
}

std::optional<std::span<std::byte>> BufferTable::acquire_region(std::uint64_t key,
                                                                std::uint64_t offset, Bytes size,
                                                                std::uint64_t access) {
  const auto entry = regions_.find(key);
  if (entry == regions_.end()) return std::nullopt;
  Region& region = entry->second;
  if (!(region.access & access) || offset > region.size || size > region.size - offset) {
    return std::nullopt;
  }
  ++region.use_count;
  return std::span(reinterpret_cast<std::byte*>(region.address + offset), size);
}

}  // namespace dunlin::fabric::tcp
