#include "device/queue.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "base/counters.hpp"
#include "device/tuning.hpp"

namespace dunlin::device {
namespace {

Counter launch_counter("device_launches", "Kernels that this process launched on a GPU");
Counter synchronization_counter("device_synchronizations",
                                "Batches of GPU operations that this process waited for");

Bytes get_word_bytes(Bytes alignment_bits) {
  return Bytes{1} << std::countr_zero(alignment_bits | max_word_bytes);
}

unsigned count_blocks(Bytes size, Bytes bytes_per_thread) {
  return std::min(divide_round_up(size, bytes_per_thread * threads_per_block),
                  tuning::max_block_count);
}

}  // namespace

void Queue::submit_operation(auto operation) try { operation(); } catch (const Error& error) {
  if (!open_batch_.error) open_batch_.error = error;
}

void Queue::add_copy(const View& source, Bytes source_offset, const View& destination,
                     Bytes destination_offset, Bytes size) {
  if (size == 0) return;
  if (!source.is_dense() || !destination.is_dense()) {
    const Bytes word_bytes = get_word_bytes(source.address | source.alignment_bits | source_offset |
                                            destination.address | destination.alignment_bits |
                                            destination_offset | size);
    const CopyViewsArguments arguments{source, destination, source_offset, destination_offset,
                                       size,   word_bytes};
    launch_counter.add();
    return submit_operation([&] {
      stream_->launch_kernel(KernelId::copy_views, {count_blocks(size, word_bytes)}, &arguments);
    });
  }
  const CopyRange range{source.address + source_offset, destination.address + destination_offset,
                        size};
  if (range.source == range.destination) return;
  // A copy engine does it, and so does not wait for the kernels of this or another process.
  if (source.is_in_host_memory || destination.is_in_host_memory) {
    return submit_operation([&] { stream_->start_copy(range); });
  }
  pending_ranges_.ranges[pending_range_count_++] = range;
  if (pending_range_count_ == pending_ranges_.ranges.size()) submit_ranges();
}

void Queue::add_reduction(const ReduceArguments& arguments) {
  if (arguments.size == 0) return;
  launch_counter.add();
  submit_operation([&] {
    stream_->launch_kernel(KernelId::reduce, {count_blocks(arguments.size, arguments.unit_bytes)},
                           &arguments);
  });
}

void Queue::submit_ranges() {
  const unsigned range_count = std::exchange(pending_range_count_, 0);
  if (range_count == 0) return;
  const std::span ranges(pending_ranges_.ranges.data(), range_count);
  if (range_count == 1) return submit_operation([&] { stream_->start_copy(ranges[0]); });
  // The mean size, so that short ranges beside a long one do not launch many idle blocks.
  Bytes total_bytes = 0;
  for (const CopyRange& range : ranges) total_bytes += range.size;
  launch_counter.add();
  submit_operation([&] {
    stream_->launch_kernel(KernelId::copy_ranges,
                           {count_blocks(total_bytes / range_count, max_word_bytes), range_count},
                           &pending_ranges_);
  });
}

bool Queue::is_complete(Batch& batch) try {
  return !batch.has_event || stream_->poll_event();
} catch (const Error& error) {
  if (!batch.error) batch.error = error;
  return true;
}

bool Queue::progress() {
  bool made_progress = false;
  while (!submitted_batches_.empty() && is_complete(submitted_batches_.front())) {
    Batch batch = std::move(submitted_batches_.front());
    submitted_batches_.pop_front();
    for (Callback& callback : batch.callbacks) callback(batch.error ? &*batch.error : nullptr);
    made_progress = true;
  }
  if (open_batch_.callbacks.empty()) return made_progress;
  submit_ranges();
  submit_operation([&] {
    stream_->record_event();
    open_batch_.has_event = true;
  });
  synchronization_counter.add();
  submitted_batches_.push_back(std::exchange(open_batch_, {}));
  return true;
}

void Queue::synchronize() {
  submit_ranges();
  submit_operation([&] { stream_->synchronize(); });
  synchronization_counter.add();
  if (open_batch_.error) throw Error(*std::exchange(open_batch_.error, std::nullopt));
}

}  // namespace dunlin::device
