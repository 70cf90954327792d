#include "io/independent.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "base/pooled_buffer.hpp"
#include "io/tuning.hpp"

namespace dunlin::io {
namespace {

Bytes get_staging_bytes(const Storage& storage) {
  return tuning::get_params(storage.is_local()).staging_bytes;
}

// Transfers one contiguous block of the file to or from `data` at `data_offset`, without a copy.
Bytes transfer_block(const LocalAccess& local_access, Block block, const Buffer& data,
                     Bytes data_offset) {
  if (data.is_contiguous()) {
    return local_access.storage.transfer(local_access.direction, block.offset,
                                         {data.data() + data_offset, block.size});
  }
  std::array<Block, 256> blocks;
  std::array<iovec, blocks.size()> iovecs;
  Bytes completed_bytes = 0;
  while (completed_bytes < block.size) {
    std::size_t count = 0;
    Bytes requested_bytes = 0;
    for (const Block& memory_block : list_blocks(*data.type, data_offset + completed_bytes,
                                                 block.size - completed_bytes, blocks)) {
      iovecs[count++] = {
          reinterpret_cast<void*>(reinterpret_cast<Aint>(data.base) + memory_block.offset),
          memory_block.size};
      requested_bytes += memory_block.size;
    }
    const Bytes transferred_bytes = local_access.storage.transfer(
        local_access.direction, block.offset + completed_bytes, std::span(iovecs).first(count));
    completed_bytes += transferred_bytes;
    if (transferred_bytes < requested_bytes) break;
  }
  return completed_bytes;
}

// One request for each contiguous block of the view; bytes between the blocks are not accessed.
Bytes transfer_blocks(const LocalAccess& local_access, Bytes position, const Buffer& data) {
  std::array<Block, 128> batch;
  Bytes completed_bytes = 0;
  while (completed_bytes < data.size()) {
    for (Block block : list_blocks(local_access.view.get_tile(), position + completed_bytes,
                                   data.size() - completed_bytes, batch)) {
      block.offset += local_access.view.get_displacement();
      const Bytes transferred_bytes = transfer_block(local_access, block, data, completed_bytes);
      completed_bytes += transferred_bytes;
      if (transferred_bytes < block.size) return completed_bytes;
    }
  }
  return completed_bytes;
}

// Data sieving: reads bounding ranges into a staging buffer, and packs the view's bytes from it.
Bytes read_with_sieving(const LocalAccess& local_access, Bytes position, std::span<std::byte> out) {
  const View& view = local_access.view;
  const Bytes capacity = std::min(get_staging_bytes(local_access.storage),
                                  view.get_bounding_range(position, out.size()).size);
  PooledBuffer staging_buffer;
  staging_buffer.reserve(capacity);
  const Bytes end = position + out.size();
  for (Bytes cursor = position; cursor < end;) {
    const Bytes stage_end =
        view.find_first_position(view.get_file_offset(cursor) + capacity, cursor, end);
    const Block bounding_range = view.get_bounding_range(cursor, stage_end - cursor);
    const Bytes read_bytes = local_access.storage.transfer(
        Direction::read, bounding_range.offset, {staging_buffer.data(), bounding_range.size});
    const Bytes valid_end =
        view.find_first_position(bounding_range.offset + read_bytes, cursor, stage_end);
    pack(view.make_buffer(staging_buffer.data(), bounding_range.offset), cursor,
         out.subspan(cursor - position, valid_end - cursor));
    if (valid_end < stage_end) return valid_end - position;
    cursor = stage_end;
  }
  return out.size();
}

Bytes write_scattered(const LocalAccess& local_access, Bytes position, std::span<std::byte> in) {
  const Bytes capacity = std::min(in.size(), tuning::scatter_batch_size);
  const auto batch = std::make_unique_for_overwrite<Block[]>(capacity);
  for (Bytes completed_bytes = 0; completed_bytes < in.size();) {
    std::byte* const first = in.data() + completed_bytes;
    const std::span<Block> blocks =
        list_blocks(local_access.view.get_tile(), position + completed_bytes,
                    in.size() - completed_bytes, {batch.get(), capacity});
    for (Block& block : blocks) {
      block.offset += local_access.view.get_displacement();
      completed_bytes += block.size;
    }
    local_access.storage.write_scattered(blocks, first);
  }
  return in.size();
}

// Whether the view's blocks are so numerous and closely spaced that a request for each is too slow.
bool is_dense(const LocalAccess& local_access) {
  const Bytes size = local_access.data.size();
  if (local_access.view.get_tile().is_contiguous(2) ||
      !local_access.view.is_ascending(local_access.position, size)) {
    return false;
  }
  const Bytes block_count =
      size / estimate_block_bytes(local_access.view.get_tile(), local_access.position, size);
  const Bytes spacing =
      local_access.view.get_bounding_range(local_access.position, size).size / block_count;
  return block_count > 2 &&
         spacing <= tuning::get_params(local_access.storage.is_local()).request_cost_bytes;
}

Bytes transfer_packed(const LocalAccess& local_access, bool is_dense_view, Bytes position,
                      std::span<std::byte> bytes) {
  if (!is_dense_view) {
    return transfer_blocks(local_access, position, make_byte_buffer(bytes.data(), bytes.size()));
  }
  return (local_access.direction == Direction::read ? read_with_sieving : write_scattered)(
      local_access, position, bytes);
}

// For a device buffer, or one of small noncontiguous blocks: packs or unpacks through a staging
// buffer.
Bytes transfer_staged(const LocalAccess& local_access, bool is_dense_view) {
  const Buffer& data = local_access.data;
  const Bytes capacity = std::min(get_staging_bytes(local_access.storage), data.size());
  PooledBuffer staging_buffer;
  staging_buffer.reserve(capacity);
  for (Bytes completed_bytes = 0; completed_bytes < data.size(); completed_bytes += capacity) {
    const std::span chunk(staging_buffer.data(), std::min(capacity, data.size() - completed_bytes));
    if (local_access.direction == Direction::write) pack(data, completed_bytes, chunk);
    const Bytes transferred_bytes = transfer_packed(local_access, is_dense_view,
                                                    local_access.position + completed_bytes, chunk);
    if (local_access.direction == Direction::read) {
      unpack(data, completed_bytes, chunk.first(transferred_bytes));
    }
    if (transferred_bytes < chunk.size()) return completed_bytes + transferred_bytes;
  }
  return data.size();
}

}  // namespace

Bytes transfer_independently(const LocalAccess& local_access) {
  const auto& [storage, view, direction, position, data, is_atomic] = local_access;
  const Bytes size = data.size();
  if (size == 0) return 0;
  std::optional<Storage::Lock> lock;
  if (is_atomic) {
    lock.emplace(
        storage, direction,
        view.is_ascending(position, size) ? view.get_bounding_range(position, size) : Block{});
  }
  const bool is_dense_view = is_dense(local_access);
  if (data.is_contiguous()) {
    return transfer_packed(local_access, is_dense_view, position, {data.data(), size});
  }
  if (is_dense_view || data.is_on_device() ||
      estimate_block_bytes(*data.type, 0, size) < tuning::iovec_cost_bytes) {
    return transfer_staged(local_access, is_dense_view);
  }
  return transfer_blocks(local_access, position, data);
}

}  // namespace dunlin::io
