// The flat algorithms. In each step a rank publishes one chunk of its input, and reads its part of
// the chunks that its sources have published.
// Cost: one step per chunk, linear in the number of sources. Each rank must be scheduled only once
// per step, which dominates on an oversubscribed node.
#include <algorithm>

#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {
namespace {

RankRange make_single_rank_range(int local_rank) { return {local_rank, local_rank + 1}; }

// Publishes the same data for all readers.
struct SingleBlockWriter {
  ConstBuffer data;

  static Bytes get_slot_bytes(Bytes chunk_bytes) { return chunk_bytes; }
  void write(std::byte* slot, Bytes offset, Bytes chunk_bytes, CopyTarget target) const {
    pack_to_shared(data, offset, {slot, clip_segment(data.size(), offset, chunk_bytes)}, target);
  }
  static Bytes get_read_offset(const PublishedSlot& slot, Bytes offset, Bytes /*chunk_bytes*/) {
    return slot.is_exported() ? offset : 0;
  }
};

// Publishes a separate block for each reader. A slot holds one chunk of each block except the
// writer's own. Only equal-sized, adjacent blocks can be exported.
struct PerRankBlockWriter {
  Blocks blocks;
  Bytes block_bytes;
  int local_rank;
  int rank_count;

  Bytes get_slot_bytes(Bytes chunk_bytes) const { return (rank_count - 1) * chunk_bytes; }
  void write(std::byte* slot, Bytes offset, Bytes chunk_bytes, CopyTarget target) const {
    if (chunk_bytes == block_bytes && blocks.get_distinct_blocks().size() == 1) {
      const ConstBuffer all_blocks = join_blocks(blocks[0], rank_count);
      pack_to_shared(all_blocks, 0, {slot, local_rank * block_bytes}, target);
      return pack_to_shared(
          all_blocks, (local_rank + 1) * block_bytes,
          {slot + local_rank * block_bytes, (rank_count - 1 - local_rank) * block_bytes}, target);
    }
    for (int i = 0; i < rank_count; ++i) {
      if (i == local_rank) continue;
      const Buffer data = blocks[i];
      pack_to_shared(data, offset, {slot, clip_segment(data.size(), offset, chunk_bytes)}, target);
      slot += chunk_bytes;
    }
  }
  Bytes get_read_offset(const PublishedSlot& slot, Bytes offset, Bytes chunk_bytes) const {
    return slot.is_exported() ? local_rank * block_bytes + offset
                              : (local_rank - (local_rank > slot.local_rank)) * chunk_bytes;
  }
};

struct FlatExchangeParams {
  Bytes block_bytes;  // the largest block between any two ranks
  Bytes chunk_bytes;
  bool is_writer;
  RankRange sources;  // may include this rank, which does not publish for itself
  std::optional<Slot::ExportedBuffer> exported_buffer{};
  ConstBuffer local_source{};  // the block that this rank sends to itself
  Buffer local_target{};
  bool reads_out_of_order = false;  // the reader only copies, so it need not wait for all sources
};

// Calls `reader(exchange, offset, size)` once for each chunk, when all sources have published it.
template <class Writer, class Reader>
class FlatExchange {
 public:
  FlatExchange(ShmContext& context, const FlatExchangeParams& params, Writer writer, Reader reader)
      : context_(context),
        params_(params),
        writer_(std::move(writer)),
        reader_(std::move(reader)),
        step_count_(count_segments(params.block_bytes, params.chunk_bytes)),
        published_steps_(params.is_writer ? 0 : step_count_),
        pending_ranks_(params.sources) {}

  // Returns true once the exchange is complete.
  bool advance() {
    for (; read_steps_ < step_count_; pending_ranks_ = params_.sources, read_source_mask_ = 0) {
      // Publishing ahead hides the latency of the other ranks' slots.
      const Step lookahead =
          context_.is_oversubscribed() ? context_.get_staging_buffer_count() - 1 : 1;
      while (published_steps_ < step_count_ && published_steps_ <= read_steps_ + lookahead &&
             publish()) {
        ++published_steps_;
      }
      if (published_steps_ == read_steps_) return false;
      const Bytes offset = read_steps_ * params_.chunk_bytes;
      const Bytes size = clip_segment(params_.block_bytes, offset, params_.chunk_bytes);
      // The local copy overlaps the wait for the other ranks.
      if (locally_copied_steps_ == read_steps_ && params_.local_target.count > 0) {
        copy_local_range(params_.local_source, params_.local_target, offset, size,
                         context_.get_store_mode());
        ++locally_copied_steps_;
      }
      if (!context_.have_all_published(pending_ranks_, read_steps_)) {
        if (params_.reads_out_of_order) reader_(*this, offset, size);
        return false;
      }
      for (int source = params_.sources.first;
           read_steps_ + 1 < step_count_ && source < params_.sources.end; ++source) {
        context_.prefetch_slot(source, read_steps_ + 1);
      }
      reader_(*this, offset, size);
      context_.finish_reading(params_.sources, writer_.get_slot_bytes(size), read_steps_);
      if (++read_steps_ < step_count_ || params_.exported_buffer) {
        context_.finish_steps_before(read_steps_);
      }
    }
    return !params_.exported_buffer || context_.have_all_finished(step_count_ - 1);
  }
  bool spin_until_flag_set() const { return context_.spin_until_flag_set(read_steps_); }
  Step get_step_count() const { return step_count_; }

  // For the reader.

  int get_local_rank() const { return context_.get_local_rank(); }
  RankRange get_sources() const { return params_.sources; }
  const std::byte* view(int source, Bytes offset, Bytes size) const {
    const PublishedSlot slot = context_.get_published_slot(source, read_steps_);
    return context_.view(slot, get_read_offset(slot, offset), size);
  }
  void read(int source, const Buffer& to, Bytes offset) const {
    if (params_.reads_out_of_order) {
      if (read_source_mask_ >> source & 1 || !context_.has_published(source, read_steps_)) return;
      read_source_mask_ |= std::uint64_t{1} << source;
    }
    const PublishedSlot slot = context_.get_published_slot(source, read_steps_);
    context_.read(slot, get_read_offset(slot, offset), to, offset,
                  clip_segment(to.size(), offset, params_.chunk_bytes));
  }

 private:
  Bytes get_read_offset(const PublishedSlot& slot, Bytes offset) const {
    return writer_.get_read_offset(slot, offset,
                                   clip_segment(params_.block_bytes, offset, params_.chunk_bytes));
  }

  bool publish() {
    if (params_.exported_buffer) {
      return context_.export_buffer(published_steps_, *params_.exported_buffer);
    }
    const Bytes offset = published_steps_ * params_.chunk_bytes;
    const Bytes size = clip_segment(params_.block_bytes, offset, params_.chunk_bytes);
    std::byte* destination = context_.try_reserve(published_steps_, writer_.get_slot_bytes(size));
    if (!destination) return false;
    writer_.write(destination, offset, size, context_.get_reserved_target());
    context_.publish(published_steps_);
    return true;
  }

  ShmContext& context_;
  FlatExchangeParams params_;
  Writer writer_;
  Reader reader_;
  Step step_count_;
  Step published_steps_;
  Step locally_copied_steps_ = 0;
  Step read_steps_ = 0;
  RankRange pending_ranks_;
  mutable std::uint64_t read_source_mask_ =
      0;  // the sources of this step that were read out of order
};

template <class AnyFlatExchange>
Task continue_exchange(CallTicket ticket, CallGuard guard, AnyFlatExchange exchange) {
  const CallGuard local_guard = std::move(guard);
  do {
    co_await ticket.wait_for_flag();
  } while (!exchange.advance());
  ticket.finish_algorithm(exchange.get_step_count());
}

template <class AnyFlatExchange>
Task enqueue_exchange(CallTicket ticket, AnyFlatExchange exchange) {
  const CallGuard guard = co_await ticket;
  while (!exchange.advance()) co_await ticket.wait_for_flag();
  ticket.finish_algorithm(exchange.get_step_count());
}

// Allocates no coroutine frame if no earlier call is running and the data arrives during the spin.
template <class Writer, class Reader>
Task run_flat_exchange(const CallTicket& ticket, const FlatExchangeParams& params, Writer writer,
                       Reader reader) {
  FlatExchange<Writer, Reader> exchange(ticket.get_context(), params, std::move(writer),
                                        std::move(reader));
  if (!ticket.await_ready()) return enqueue_exchange(ticket, std::move(exchange));
  CallGuard guard = ticket.await_resume();
  while (!exchange.advance()) {
    if (!exchange.spin_until_flag_set()) {
      return continue_exchange(ticket, std::move(guard), std::move(exchange));
    }
  }
  ticket.finish_algorithm(exchange.get_step_count());
  return {};
}

// Combines the sources in rank order, so every rank computes bitwise identical results.
auto make_reducing_reader(const ConstBuffer& local_input, const Buffer& output,
                          const Reduction& reduction, bool is_in_place) {
  return [local_input, output, reduction, is_in_place](const auto& exchange, Bytes offset,
                                                       Bytes chunk_bytes) {
    const Bytes size = clip_segment(output.size(), offset, chunk_bytes);
    const RankRange sources = exchange.get_sources();
    if (size == 0 || sources.first == sources.end) return;
    StagingBuffer packed_input;
    StagingBuffer staged_output;
    const std::byte* local_data = nullptr;
    if (is_in_place &&
        (exchange.get_local_rank() > 1 || local_input.base != output.base || sources.end == 1)) {
      pack(local_input, offset, {packed_input.reserve(size), size});
      local_data = packed_input.reserve(size);
    } else {
      local_data = packed_input.get_input_range(local_input, offset, size);
    }
    const auto get_data = [&](int local_rank) {
      return local_rank == exchange.get_local_rank() ? local_data
                                                     : exchange.view(local_rank, offset, size);
    };
    const std::byte* sum = get_data(0);
    if (sources.end == 1) return unpack(output, offset, {sum, size});
    std::byte* result = staged_output.get_output_range(output, offset, size);
    for (int source = 1; source < sources.end; ++source, sum = result) {
      reduction.combine(sum, get_data(source), result, size);
    }
    staged_output.write_back(output, offset, size);
  };
}

Task run_flat_reduction(const CallTicket& ticket, int sources, bool is_writer,
                        bool is_bidirectional, const ConstBuffer& input, const Buffer& output,
                        const Reduction& reduction) {
  const ShmContext& context = ticket.get_context();
  const Bytes total_bytes = input.size();
  const bool is_in_place = sources > 0 && input.base == output.base;
  FlatExchangeParams params{
      total_bytes,
      get_segment_bytes(total_bytes,
                        is_bidirectional ? context.get_max_publish_bytes()
                                         : get_pipeline_chunk_bytes(context, total_bytes),
                        reduction.get_element_size(total_bytes)),
      is_writer,
      {0, sources}};
  if (is_writer && !is_in_place) {
    params.exported_buffer = context.try_describe_export(input, CmaPolicy::never);
  }
  return run_flat_exchange(ticket, params, SingleBlockWriter{input},
                           make_reducing_reader(input, output, reduction, is_in_place));
}

Bytes get_per_rank_chunk_bytes(const ShmContext& context, Bytes block_bytes,
                               Bytes element_size = 1) {
  return get_segment_bytes(block_bytes, get_max_per_rank_bytes(context), element_size);
}

}  // namespace

Task run_barrier_flat(const CallTicket& ticket) {
  const ShmContext& context = ticket.get_context();
  return run_flat_exchange(ticket, {0, 0, true, {0, context.size()}}, SingleBlockWriter{},
                           [](const auto&, Bytes, Bytes) {});
}

Task run_bcast_flat(const CallTicket& ticket, const Buffer& data, int root) {
  const ShmContext& context = ticket.get_context();
  const bool is_root = root == context.get_local_rank();
  FlatExchangeParams params{data.size(), get_pipeline_chunk_bytes(context, data.size()), is_root,
                            make_single_rank_range(root)};
  if (is_root) params.exported_buffer = context.try_describe_export(data, CmaPolicy::if_faster);
  return run_flat_exchange(ticket, params, SingleBlockWriter{data},
                           [data, root](const auto& exchange, Bytes offset, Bytes) {
                             if (root != exchange.get_local_rank()) {
                               exchange.read(root, data, offset);
                             }
                           });
}

Task run_reduce_flat(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                     const Reduction& reduction, int root) {
  const ShmContext& context = ticket.get_context();
  const bool receives_result = root == all_ranks || root == context.get_local_rank();
  return run_flat_reduction(ticket, receives_result ? context.size() : 0,
                            root != context.get_local_rank(), root == all_ranks, input, output,
                            reduction);
}

Task run_scan_flat(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                   const Reduction& reduction, bool is_inclusive) {
  const int local_rank = ticket.get_context().get_local_rank();
  return run_flat_reduction(ticket, local_rank + (is_inclusive ? 1 : 0),
                            local_rank + 1 < ticket.get_context().size(), false, input, output,
                            reduction);
}

Task run_gather_flat(const CallTicket& ticket, const ConstBuffer& local_data, Blocks all_blocks,
                     Bytes block_bytes, int root) {
  const ShmContext& context = ticket.get_context();
  const bool receives_result = root == all_ranks || root == context.get_local_rank();
  FlatExchangeParams params{block_bytes,
                            root == all_ranks ? context.get_max_publish_bytes()
                                              : get_pipeline_chunk_bytes(context, block_bytes),
                            root != context.get_local_rank(),
                            {0, receives_result ? context.size() : 0}};
  if (params.is_writer) {
    params.exported_buffer = context.try_describe_export(local_data, CmaPolicy::if_faster);
  }
  // The mask of the sources that have been read has 64 bits.
  params.reads_out_of_order = context.is_oversubscribed() && context.size() <= 64 &&
                              block_bytes >= tuning::min_out_of_order_block_bytes;
  if (root == all_ranks) {
    params.local_source = local_data;
    params.local_target = all_blocks[context.get_local_rank()];
  } else if (receives_result) {
    copy_local_block(local_data, all_blocks[root]);  // overlaps the other ranks' copy-in
  }
  return run_flat_exchange(
      ticket, params, SingleBlockWriter{local_data},
      [all_blocks = std::move(all_blocks)](const auto& exchange, Bytes offset, Bytes) {
        for (int source = 0; source < exchange.get_sources().end; ++source) {
          if (source != exchange.get_local_rank()) {
            exchange.read(source, all_blocks[source], offset);
          }
        }
      });
}

Task run_scatter_flat(const CallTicket& ticket, const ConstBuffer& all_blocks,
                      const Buffer& local_data, Bytes block_bytes, int root) {
  const ShmContext& context = ticket.get_context();
  FlatExchangeParams params{block_bytes, get_per_rank_chunk_bytes(context, block_bytes),
                            root == context.get_local_rank(), make_single_rank_range(root)};
  if (params.is_writer) {
    params.exported_buffer = context.try_describe_export(join_blocks(all_blocks, context.size()),
                                                         get_cma_policy(params.chunk_bytes));
  }
  return run_flat_exchange(
      ticket, params,
      PerRankBlockWriter{all_blocks, block_bytes, context.get_local_rank(), context.size()},
      [all_blocks, local_data, root, block_bytes](const auto& exchange, Bytes offset, Bytes size) {
        if (root != exchange.get_local_rank()) return exchange.read(root, local_data, offset);
        // The other ranks wait for the root, so it copies its local block last.
        if (offset + size == block_bytes) copy_local_block(Blocks(all_blocks)[root], local_data);
      });
}

Task run_alltoall_flat(const CallTicket& ticket, const ConstBuffer& send_blocks,
                       const Buffer& receive_blocks, bool is_in_place) {
  const ShmContext& context = ticket.get_context();
  const int rank_count = context.size();
  FlatExchangeParams params{receive_blocks.size(),
                            get_per_rank_chunk_bytes(context, receive_blocks.size()),
                            true,
                            {0, rank_count}};
  params.local_source = Blocks(send_blocks)[context.get_local_rank()];
  params.local_target = Blocks(receive_blocks)[context.get_local_rank()];
  if (!is_in_place) {
    params.exported_buffer = context.try_describe_export(join_blocks(send_blocks, rank_count),
                                                         get_cma_policy(params.chunk_bytes));
  }
  return run_flat_exchange(
      ticket, params,
      PerRankBlockWriter{send_blocks, receive_blocks.size(), context.get_local_rank(), rank_count},
      [receive_blocks](const auto& exchange, Bytes offset, Bytes) {
        for (int source = 0; source < exchange.get_sources().end; ++source) {
          if (source != exchange.get_local_rank()) {
            exchange.read(source, Blocks(receive_blocks)[source], offset);
          }
        }
      });
}

Task run_reduce_scatter_flat(const CallTicket& ticket, Blocks input, const Buffer& output,
                             Bytes block_bytes, const Reduction& reduction) {
  const ShmContext& context = ticket.get_context();
  const Buffer local_input = input[context.get_local_rank()];
  const bool is_in_place = input[0].base == output.base;
  FlatExchangeParams params{
      block_bytes,
      get_per_rank_chunk_bytes(context, block_bytes, reduction.get_element_size(block_bytes)),
      true,
      {0, context.size()}};
  if (!is_in_place && input.get_distinct_blocks().size() == 1) {
    params.exported_buffer =
        context.try_describe_export(join_blocks(input[0], context.size()), CmaPolicy::never);
  }
  return run_flat_exchange(
      ticket, params,
      PerRankBlockWriter{std::move(input), block_bytes, context.get_local_rank(), context.size()},
      make_reducing_reader(local_input, output, reduction, is_in_place));
}

}  // namespace dunlin::coll::shared_memory
