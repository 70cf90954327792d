#include "device/blocking_copy.hpp"

#include <algorithm>

#include "device/context.hpp"
#include "device/layout_table.hpp"
#include "device/tuning.hpp"

namespace dunlin::device {
namespace {

void copy_and_wait(Context& context, const View& source, Bytes source_offset,
                   const View& destination, Bytes destination_offset, Bytes size) {
  context.run_operations([&](Queue& queue) {
    queue.add_copy(source, source_offset, destination, destination_offset, size);
  });
}

}  // namespace

void copy_range_and_wait(const ConstBuffer& source, Bytes source_offset, const Buffer& destination,
                         Bytes destination_offset, Bytes size) {
  if (size == 0 || (source.base == destination.base && source.type == destination.type &&
                    source_offset == destination_offset)) {
    return;
  }
  const ConstBuffer device_buffer = source.is_on_device() ? source : destination;
  Context& context = get_context(device_buffer);
  const View view = make_view(context, device_buffer);
  if (source.is_on_device() && destination.is_on_device() &&
      &get_context(destination) == &context) {
    return copy_and_wait(context, view, source_offset, make_view(context, destination),
                         destination_offset, size);
  }
  // The other buffer may be on a device too, in another context.
  const PoolBuffer pinned =
      context.pinned_pool.allocate(std::min(size, tuning::blocking_chunk_bytes));
  for (Bytes offset = 0; offset < size; offset += pinned.size()) {
    const std::span chunk(pinned.data(), std::min(pinned.size(), size - offset));
    if (source.is_on_device()) {
      copy_and_wait(context, view, source_offset + offset, pinned.get_view(), 0, chunk.size());
      unpack(destination, destination_offset + offset, chunk);
    } else {
      pack(source, source_offset + offset, chunk);
      copy_and_wait(context, pinned.get_view(), 0, view, destination_offset + offset, chunk.size());
    }
  }
}

void pack_and_wait(const ConstBuffer& source, const PoolBuffer& destination) {
  Context& context = get_context(source);
  copy_and_wait(context, make_view(context, source), 0, destination.get_view(), 0, source.size());
}

void unpack_and_wait(const PoolBuffer& source, const Buffer& destination) {
  Context& context = get_context(destination);
  copy_and_wait(context, source.get_view(), 0, make_view(context, destination), 0,
                destination.size());
}

}  // namespace dunlin::device
