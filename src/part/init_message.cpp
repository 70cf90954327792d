#include "part/init_message.hpp"

#include <atomic>
#include <bit>

#include "base/path_decisions.hpp"
#include "device/tuning.hpp"
#include "engine/runtime.hpp"
#include "part/tuning.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin::part {
namespace {

void select_shm_protocol(const ConstBuffer& data, InitMessage& message) {
  if (data.is_contiguous() && CopyMethodTuner::is_single_copy_allowed()) {
    message.source = get_runtime().get_user_heap().get_memory_handle(data.data(), data.size());
  }
  const auto [method, reason] = CopyMethodTuner::select_partitioned_method(data);
  const bool is_staged = method == CopyMethod::pipelined;
  record_path_decision("partitioned messages on a node", is_staged ? "staged" : "pulled", reason);
  if (!is_staged) return;
  message.staging_area_count = data.size() <= tuning::max_small_message_bytes ? 2 : 1;
  PartitionLayout& layout = message.layout;
  const bool has_small_fragments = data.size() <= tuning::max_small_fragment_message_bytes;
  const Bytes max_fragment_bytes = data.is_on_device()   ? device::tuning::pipeline_chunk_bytes
                                   : has_small_fragments ? tuning::small_fragment_bytes
                                                         : tuning::large_fragment_bytes;
  layout.fragment_bytes = std::min(layout.partition_bytes, max_fragment_bytes);
  layout.fragments_per_partition = divide_round_up(layout.partition_bytes, layout.fragment_bytes);
}

void select_stream_count(InitMessage& message) {
  if (get_runtime().get_thread_level() == ThreadLevel::multiple) {
    message.stream_count =
        std::clamp<Bytes>(message.layout.get_total_bytes() / tuning::bytes_per_stream, 1,
                          std::min(tuning::max_stream_count, message.layout.partition_count));
  }
  record_path_decision("partitioned messages between nodes",
                       message.stream_count > 1 ? "pushed on several VCIs" : "pushed on one VCI",
                       "threads gain from more VCIs only with a message of 8 MiB or more");
}

}  // namespace

InitMessage make_init_message(const ConstBuffer& data, std::size_t partition_count, bool is_local) {
  static constinit std::atomic<std::uint64_t> next_id = 0;
  const Bytes partition_bytes = partition_count ? data.size() / partition_count : 0;
  InitMessage message;
  message.id = next_id.fetch_add(1, std::memory_order_relaxed);
  message.layout = {partition_count, partition_bytes, 1, partition_bytes};
  if (data.size() == 0) return message;
  const Bytes batch_bytes = is_local ? tuning::shm_batch_bytes : tuning::network_batch_bytes;
  message.layout.fragments_per_batch =
      std::bit_floor(std::max<Bytes>(1, batch_bytes / partition_bytes));
  is_local ? select_shm_protocol(data, message) : select_stream_count(message);
  return message;
}

Error make_size_mismatch_error(Bytes sent, Bytes expected) {
  return {sent > expected ? ErrorClass::truncate : ErrorClass::count,
          format_text("the partitioned send has {} bytes in all, but the receive that it matches "
                      "has {}; the totals must be equal",
                      sent, expected)};
}

}  // namespace dunlin::part
