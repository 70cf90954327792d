#include "engine/protocol/device_staging.hpp"

#include <algorithm>

#include "device/layout_table.hpp"
#include "device/tuning.hpp"

namespace dunlin {
namespace {

using device::tuning::max_pipeline_chunk_count, device::tuning::pipeline_chunk_bytes;

// After an error, the remaining steps of a message do nothing.
void run_staging_step(DeviceStaging& staging, auto step) try {
  if (!staging.error) step();
} catch (const Error& error) {
  staging.error = error;
}

}  // namespace

device::Queue& DeviceStager::get_queue(device::Context& context) {
  may_have_work_ = true;
  for (const auto& [queue_context, queue] : queues_) {
    if (queue_context == &context) return *queue;
  }
  return *queues_.emplace_back(&context, context.create_queue()).second;
}

bool DeviceStager::progress() {
  bool made_progress = false;
  // NOLINTNEXTLINE(modernize-loop-convert): a callback may add a queue
  for (std::size_t i = 0; i < queues_.size(); ++i) made_progress |= queues_[i].second->progress();
  may_have_work_ =
      std::ranges::any_of(queues_, [](const auto& entry) { return !entry.second->is_idle(); });
  return made_progress;
}

DeviceStaging& DeviceStager::open_staging(Request& request) {
  request.set_staging(std::make_shared<DeviceStaging>(*request.buffer.type));
  DeviceStaging& staging = *request.get_staging();
  run_staging_step(staging, [&] {
    staging.context = &device::get_context(request.buffer);
    staging.view = device::make_view(*staging.context, request.buffer);
  });
  return staging;
}

void DeviceStager::track_operations(const std::shared_ptr<DeviceStaging>& staging,
                                    auto on_complete) {
  get_queue(*staging->context)
      .add_callback([staging, on_complete = std::move(on_complete)](const Error* error) {
        if (error && !staging->error) staging->error = *error;
        --staging->pending_count;
        on_complete(*staging);
      });
  ++staging->pending_count;
}

void DeviceStager::stage_send(const Connection& connection, Request& send) {
  DeviceStaging& staging = open_staging(send);
  run_staging_step(staging, [&] {
    device::Context& context = *staging.context;
    const transport::ChannelCapabilities& channel = connection.get_capabilities();
    const Bytes size = send.buffer.size();
    if (size <=
        (channel.has_single_copy ? transport::guaranteed_eager_bytes : channel.max_eager_bytes)) {
      staging.whole_copy = context.pinned_pool.allocate(size);
    } else if (channel.has_single_copy) {
      staging.exported_view = context.ipc_cache.try_export(send.buffer);
      if (staging.exported_view || !CopyMethodTuner::is_single_copy_allowed()) return;
      device::PoolBuffer copy = context.device_pool.try_allocate(size);
      if (copy) staging.exported_view = context.ipc_cache.try_export(copy.get_buffer());
      if (staging.exported_view) staging.whole_copy = std::move(copy);
    }
    if (!staging.whole_copy) return;
    get_queue(context).add_copy(staging.view, 0, staging.whole_copy.get_view(), 0, size);
    track_operations(send.get_staging(),
                     [](DeviceStaging& staged) { staged.view = staged.whole_copy.get_view(); });
  });
}

void DeviceStager::prestage_send(const Connection& connection, Request& send) {
  const bool is_memory_plentiful = std::ranges::all_of(queues_, [](const auto& entry) {
    const device::Context& context = *entry.first;
    return context.pinned_pool.get_used_bytes() + context.device_pool.get_used_bytes() <
           device::tuning::max_prestaged_bytes;
  });
  if (!send.get_staging() && is_memory_plentiful) stage_send(connection, send);
}

bool DeviceStager::try_finish_staging(const Connection& connection, Request& send) {
  if (!send.get_staging()) stage_send(connection, send);
  const DeviceStaging& staging = *send.get_staging();
  if (staging.pending_count > 0) return false;
  if (staging.error) {
    send.set_error(*staging.error);
  } else if (staging.whole_copy) {
    send.buffer = staging.whole_copy.get_buffer();
  }
  return true;
}

void DeviceStager::request_chunk(const std::shared_ptr<DeviceStaging>& staging, Bytes total_bytes) {
  const Bytes offset = staging->requested_bytes;
  device::Queue& queue = get_queue(*staging->context);
  const DeviceStaging::Chunk& chunk = staging->chunks.emplace_back(
      staging->context->pinned_pool.allocate(std::min(pipeline_chunk_bytes, total_bytes - offset)),
      offset);
  queue.add_copy(staging->view, offset, chunk.memory.get_view(), 0, chunk.memory.size());
  staging->requested_bytes = chunk.get_end();
  track_operations(staging,
                   [end = chunk.get_end()](DeviceStaging& staged) { staged.copied_bytes = end; });
}

// It requests one chunk in each poll, so that each is a batch of its own.
ConstBuffer DeviceStager::get_send_chunk(Request& send, Bytes offset, Bytes total_bytes) {
  DeviceStaging& staging = *send.get_staging();
  if (!staging.chunks.empty() && staging.chunks.front().get_end() == offset)
    staging.chunks.pop_front();
  if (staging.chunks.size() < max_pipeline_chunk_count && staging.requested_bytes < total_bytes) {
    run_staging_step(staging, [&] { request_chunk(send.get_staging(), total_bytes); });
  }
  if (staging.error && staging.pending_count == 0) send.set_error(*staging.error);
  if (staging.error || staging.copied_bytes <= offset) return {};
  const DeviceStaging::Chunk& chunk = staging.chunks.front();
  return make_byte_buffer(
      reinterpret_cast<const void*>(reinterpret_cast<device::Address>(chunk.memory.data()) -
                                    chunk.offset),
      chunk.get_end());
}

void DeviceStager::submit_chunk(const std::shared_ptr<DeviceStaging>& staging) {
  device::Queue& queue = get_queue(*staging->context);
  DeviceStaging::Chunk chunk = std::move(staging->chunks.front());
  staging->chunks.clear();
  queue.add_copy(chunk.memory.get_view(), 0, staging->view, chunk.offset, chunk.memory.size());
  track_operations(staging, [memory = std::move(chunk.memory)](DeviceStaging&) {});
  // Bounds the pinned memory if the device is slower than the sender.
  while (staging->pending_count > max_pipeline_chunk_count) queue.progress();
}

void DeviceStager::write_fragment(Request& receive, Bytes offset,
                                  std::span<const std::byte> fragment) {
  DeviceStaging& staging = offset == 0 ? open_staging(receive) : *receive.get_staging();
  run_staging_step(staging, [&] {
    while (!fragment.empty()) {
      if (staging.chunks.empty()) {
        const Bytes size = std::min(pipeline_chunk_bytes, receive.status.bytes - offset);
        staging.chunks.emplace_back(staging.context->pinned_pool.allocate(size), offset);
      }
      const DeviceStaging::Chunk& chunk = staging.chunks.front();
      const Bytes size = std::min(fragment.size(), chunk.get_end() - offset);
      copy_bytes(chunk.memory.data() + (offset - chunk.offset), fragment.data(), size);
      fragment = fragment.subspan(size);
      offset += size;
      if (offset == chunk.get_end()) submit_chunk(receive.get_staging());
    }
  });
}

void DeviceStager::finish_receive(Request& receive) {
  const auto complete_receive = [&receive](const DeviceStaging& staging) {
    if (staging.error) receive.set_error(*staging.error);
    receive.complete();
  };
  if (receive.status.bytes == 0) return receive.complete();
  const std::shared_ptr<DeviceStaging> staging = receive.get_staging();
  staging->pending_count == 0 ? complete_receive(*staging)
                              : track_operations(staging, complete_receive);
}

}  // namespace dunlin
