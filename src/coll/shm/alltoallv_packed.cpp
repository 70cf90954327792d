// Each writer packs its blocks into one stream, starting with the next rank's, after an offset
// table. It publishes the stream in chunks, and a reader reads only the chunks that overlap its
// block. Readers need not know the sizes in advance, and the staging buffers stay in cache.
// Cost: a rank is scheduled about once for each chunk of the longest stream, and reads one cache
// line of each offset table.
#include <algorithm>
#include <cstring>

#include "base/range.hpp"
#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {
namespace {

// Entry 0 describes the table itself, and entry d the block of the rank d after the writer.
struct OffsetTableEntry {
  Bytes end : 58;
  Bytes padding : 6;  // before the block
};

Bytes get_offset_table_bytes(const ShmShape& shape) {
  return shape.size() * sizeof(OffsetTableEntry);
}

Range get_block_range(const std::byte* table, int distance) {
  const OffsetTableEntry* entry = reinterpret_cast<const OffsetTableEntry*>(table) + distance;
  return {Bytes{entry[-1].end} + entry->padding, entry->end};
}

class PackedBlockWriter {
 public:
  PackedBlockWriter(ShmContext& context, const Blocks* blocks)
      : context_(context), blocks_(blocks), chunk_bytes_(context.get_max_publish_bytes()) {
    if (!blocks) return;
    size_ = get_offset_table_bytes(context);
    table_ = staging_.reserve(size_);
    auto* entries = reinterpret_cast<OffsetTableEntry*>(table_);
    entries[0] = {size_, 0};
    for (int distance = 1; distance < context.size(); ++distance) {
      const Buffer data = get_block(distance);
      // A copy is fastest if source and destination have the same offset within a cache line.
      const bool needs_padding = data.size() >= min_full_line_copy_bytes && data.is_contiguous();
      const Bytes padding =
          needs_padding ? (get_cache_line_offset(data.data()) - size_) % cache_line_bytes : 0;
      size_ += padding + data.size();
      entries[distance] = {size_, padding};
    }
  }

  bool has_data_at(Step step) const { return step * chunk_bytes_ < size_; }

  // Publishes all steps up to `last`. Returns false if no staging buffer is free yet.
  bool publish_through(Step last) {
    for (; published_steps_ <= last && has_data_at(published_steps_);
         context_.publish(published_steps_++)) {
      const Range slot{published_steps_ * chunk_bytes_,
                       std::min((published_steps_ + 1) * chunk_bytes_, size_)};
      std::byte* destination = context_.try_reserve(published_steps_, slot.size());
      if (!destination) return false;
      if (published_steps_ == 0) std::memcpy(destination, table_, get_offset_table_bytes(context_));
      for (; distance_ < context_.size(); ++distance_) {
        const Range block = get_block_range(table_, distance_);
        if (const Range overlap = block.intersect(slot); !overlap.empty()) {
          pack_to_shared(get_block(distance_), overlap.begin - block.begin,
                         {destination + (overlap.begin - slot.begin), overlap.size()});
        }
        if (block.end > slot.end) break;
      }
    }
    return true;
  }

 private:
  Buffer get_block(int distance) const {
    return (*blocks_)[(context_.get_local_rank() + distance) % context_.size()];
  }

  ShmContext& context_;
  const Blocks* blocks_;
  const Bytes chunk_bytes_;
  StagingBuffer staging_;
  std::byte* table_ = nullptr;
  Bytes size_ = 0;
  Step published_steps_ = 0;
  int distance_ = 1;
};

// Equal-sized blocks may be exported. A single writer would wait for every reader to be scheduled
// each time its staging buffers fill, so with many ranks CMA is faster even where it copies slowly.
std::optional<Slot::ExportedBuffer> try_describe_export(const CallTicket& ticket,
                                                        const Blocks& send_blocks,
                                                        RankRange writer_ranks) {
  const ShmContext& context = ticket.get_context();
  const Bytes block = ticket.get_call().get_signature().bytes;
  if (block == Signature::unknown_bytes || block != send_blocks[0].size()) return {};
  const ConstBuffer all_blocks = join_blocks(send_blocks[0], context.size());
  const bool would_stall =
      writer_ranks.size() == 1 && context.size() > tuning::max_staged_scatter_ranks &&
      block >= tuning::min_cma_bytes &&
      all_blocks.size() > 2 * context.get_staging_buffer_count() * context.get_max_publish_bytes();
  return context.try_describe_export(all_blocks,
                                     would_stall ? CmaPolicy::if_allowed : get_cma_policy(block));
}

}  // namespace

// A rank publishes each step before it waits for that step of another rank, so none can deadlock.
Task run_alltoallv_packed(CallTicket ticket, std::optional<Blocks> send_blocks,
                          Blocks receive_blocks, RankRange writer_ranks) {
  const CallGuard guard = co_await ticket;
  ShmContext& context = ticket.get_context();
  const int local_rank = context.get_local_rank();
  const Bytes chunk_bytes = context.get_max_publish_bytes();
  const std::optional<Slot::ExportedBuffer> exported_buffer =
      send_blocks ? try_describe_export(ticket, *send_blocks, writer_ranks) : std::nullopt;
  PackedBlockWriter writer(context, send_blocks && !exported_buffer ? &*send_blocks : nullptr);
  while (exported_buffer && !context.export_buffer(0, *exported_buffer)) {
    co_await ticket.wait_for_flag();
  }
  std::vector<Range> blocks(writer_ranks.size());
  std::optional<int> oversized_writer;
  Bytes last_end = 1;
  Step step = 0;
  for (; step * chunk_bytes < last_end || writer.has_data_at(step);
       context.finish_steps_before(++step)) {
    while (!writer.publish_through(step)) co_await ticket.wait_for_flag();
    writer.publish_through(step + 1);
    const Range step_range{step * chunk_bytes, (step + 1) * chunk_bytes};
    if (step == 0 && send_blocks) {
      copy_local_block((*send_blocks)[local_rank], receive_blocks[local_rank],
                       context.get_store_mode());
    }
    for (int writer_rank = writer_ranks.first; writer_rank < writer_ranks.end; ++writer_rank) {
      Range& block = blocks[writer_rank - writer_ranks.first];
      if (writer_rank == local_rank || (step > 0 && block.intersect(step_range).empty())) continue;
      while (!context.has_published(writer_rank, step)) co_await ticket.wait_for_flag();
      const PublishedSlot slot = context.get_published_slot(writer_rank, step);
      const Buffer target = receive_blocks[writer_rank];
      if (slot.is_exported()) {
        for (Bytes offset = 0; offset < target.size(); offset += chunk_bytes) {
          context.read(slot, local_rank * target.size() + offset, target, offset,
                       clip_segment(target.size(), offset, chunk_bytes));
        }
      } else if (step == 0) {
        block = get_block_range(context.view(slot, 0, 0),
                                (local_rank - writer_rank + context.size()) % context.size());
        if (block.size() > target.size()) oversized_writer = writer_rank;
        block.end = std::min(block.end, block.begin + target.size());
        last_end = std::max(last_end, block.end);
      }
      if (const Range overlap = block.intersect(step_range); !overlap.empty()) {
        context.read(slot, overlap.begin - step_range.begin, target, overlap.begin - block.begin,
                     overlap.size());
      }
    }
    if (writer_ranks.size() == context.size()) context.mark_earlier_calls_finished();
  }
  while (exported_buffer && !context.have_all_finished(0)) co_await ticket.wait_for_flag();
  if (oversized_writer) {
    throw ticket.get_call().make_size_error(*oversized_writer, true,
                                            receive_blocks[*oversized_writer].size());
  }
}

Task run_scatter_packed(const CallTicket& ticket, Blocks all_blocks, const Buffer& local_data,
                        int root) {
  std::optional<Blocks> send_blocks;
  if (root == ticket.get_context().get_local_rank()) send_blocks = std::move(all_blocks);
  return run_alltoallv_packed(ticket, std::move(send_blocks), Blocks::repeat(local_data),
                              {root, root + 1});
}

bool fits_offset_table(const ShmShape& shape) {
  return get_offset_table_bytes(shape) <= shape.get_max_publish_bytes();
}

}  // namespace dunlin::coll::shared_memory
