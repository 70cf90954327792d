// The tree algorithms, which follow the hardware hierarchy. Data enters each domain once, and moves
// within it through the cache or memory that the domain's ranks share.
#include <algorithm>

#include "base/range.hpp"
#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {
namespace {

using Domain = HierarchyLevels::Domain;

// Partitions a chunk among the ranks of a domain, starting with its leader.
class ChunkPartition {
 public:
  ChunkPartition(const Domain& domain, int root_index, Bytes size, Bytes min_share_bytes,
                 Bytes unit)
      : domain_(domain),
        leader_(HierarchyLevels::get_leader(domain, root_index) - domain.first),
        chunk_bytes_(size),
        share_bytes_(
            size <= min_share_bytes
                ? min_share_bytes
                : round_up(std::max(min_share_bytes, divide_round_up(size, domain.size)), unit)) {}

  bool has_single_owner() const { return share_bytes_ >= chunk_bytes_; }
  int get_owner(Bytes offset) const {
    return domain_.first + static_cast<int>((leader_ + offset / share_bytes_) % domain_.size);
  }
  std::optional<Range> get_share(int index) const {
    const Bytes first =
        (index - domain_.first - leader_ + domain_.size) % domain_.size * share_bytes_;
    if (first > 0 && first >= chunk_bytes_) return {};
    return Range{first, std::min(first + share_bytes_, chunk_bytes_)};
  }
  Range get_share_containing(Bytes offset) const {
    const Bytes first = offset / share_bytes_ * share_bytes_;
    return {first, std::min(first + share_bytes_, chunk_bytes_)};
  }

 private:
  Domain domain_;
  int leader_;
  Bytes chunk_bytes_;
  Bytes share_bytes_;
};

// One rank's state in a tree reduction, which proceeds chunk by chunk.
class HierarchicalReduction {
 public:
  HierarchicalReduction(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                        const Reduction& reduction, int root)
      : ticket_(ticket),
        context_(ticket.get_context()),
        levels_(context_.get_levels(!reduction.get_op().is_commutative())),
        input_(input),
        output_(output),
        reduction_(reduction),
        root_index_(root == all_ranks ? all_ranks : levels_.index_by_local_rank[root]),
        receives_result_(root == all_ranks || root == context_.get_local_rank()),
        element_size_(reduction.get_element_size(input.size())),
        unit_(get_partition_unit(element_size_)) {}

  Task run();

 private:
  ChunkPartition make_partition(const Domain& domain) const {
    return {domain, root_index_, chunk_bytes_,
            context_.is_oversubscribed() ? tuning::min_oversubscribed_share_bytes
                                         : tuning::min_share_bytes,
            unit_};
  }
  std::optional<Range> get_local_share(int level) const {
    return make_partition(levels_[level].domain).get_share(levels_.get_index());
  }
  int get_top_stage_level() const;
  bool try_publish_input();
  Task run_stage(std::span<const Domain> subdomains, int level, bool from_input);

  const CallTicket& ticket_;
  ShmContext& context_;
  const HierarchyLevels& levels_;
  const ConstBuffer input_;
  const Buffer output_;
  const Reduction reduction_;
  const int root_index_;
  const bool receives_result_;
  const Bytes element_size_;
  const Bytes unit_;

  std::optional<Slot::ExportedBuffer> exported_buffer_;
  Bytes chunk_offset_ = 0;  // of the current chunk
  Bytes chunk_bytes_ = 0;
  Step step_ = 0;
  StagingBuffer packed_input_;
  StagingBuffer staged_output_;
};

// The level whose ranks partition the top stage. Level 0 means each rank that receives the result.
int HierarchicalReduction::get_top_stage_level() const {
  const int top_level = levels_.get_top_level();
  if (root_index_ != all_ranks) {
    return make_partition(levels_[top_level].domain).has_single_owner() ? 0 : top_level;
  }
  const std::size_t subdomains = levels_[top_level].subdomains.size();
  return top_level > 1 &&
                 (subdomains == 2 || subdomains * chunk_bytes_ <= tuning::max_redundant_read_bytes)
             ? top_level - 1
             : top_level;
}

// Publishes the chunk, except for the share that this rank reduces itself.
bool HierarchicalReduction::try_publish_input() {
  const Range local_share = get_local_share(1).value_or(Range{});
  if (get_local_share(1) && local_share.size() == chunk_bytes_) return true;
  if (exported_buffer_) return context_.export_buffer(step_, *exported_buffer_);
  std::byte* destination = context_.try_reserve(step_, chunk_bytes_);
  if (!destination) return false;
  pack_to_shared(input_, chunk_offset_, {destination, local_share.begin});
  pack_to_shared(input_, chunk_offset_ + local_share.end,
                 {destination + local_share.end, chunk_bytes_ - local_share.end});
  context_.publish(step_);
  return true;
}

// Each rank of the domain at `level` combines its share from that share's owners in all
// `subdomains`, and publishes the result. With one subdomain this is a copy.
Task HierarchicalReduction::run_stage(std::span<const Domain> subdomains, int level,
                                      bool from_input) {
  context_.finish_steps_before(step_++);
  const std::optional<Range> share = get_local_share(level);
  if (!share || (level == 0 && !receives_result_)) co_return;

  const std::byte* local_input = nullptr;
  if (from_input) {
    // In place, the result would overwrite the local input before it is combined.
    if (level == 0 && input_.base == output_.base) {
      pack(input_, chunk_offset_, {packed_input_.reserve(chunk_bytes_), chunk_bytes_});
      local_input = packed_input_.reserve(chunk_bytes_);
    } else {
      local_input =
          packed_input_.get_input_range(input_, chunk_offset_ + share->begin, share->size());
    }
  }
  std::byte* destination = nullptr;
  while (level > 0 && !(destination = context_.try_reserve(step_, share->size()))) {
    co_await ticket_.wait_for_flag();
  }
  // A reduction kernel stores slowly to cache lines that other cores hold.
  const bool uses_private_buffer =
      subdomains.size() > 1 && share->size() >= min_full_line_copy_bytes;
  std::byte* result = level == 0
                          ? staged_output_.get_output_range(output_, chunk_offset_, chunk_bytes_)
                      : uses_private_buffer ? staged_output_.reserve(share->size())
                                            : destination;

  const std::byte* sum = result;
  for (const Domain& subdomain : subdomains) {
    const ChunkPartition partition = make_partition(subdomain);
    Bytes offset = share->begin;
    do {
      const Range owned_range = partition.get_share_containing(offset);
      const Bytes size = std::min(owned_range.end, share->end) - offset;
      const Bytes share_offset = offset - share->begin;
      const int local_rank = levels_.local_rank_by_index[partition.get_owner(offset)];
      const std::byte* data = local_input;
      if (!from_input || local_rank != context_.get_local_rank()) {
        while (!context_.has_published(local_rank, step_ - 1)) co_await ticket_.wait_for_flag();
        const PublishedSlot slot = context_.get_published_slot(local_rank, step_ - 1);
        data = context_.view(
            slot, slot.is_exported() ? chunk_offset_ + offset : offset - owned_range.begin, size);
      }
      if (&subdomain != subdomains.data()) {
        if (size > 0) reduction_.combine(sum + share_offset, data, result + share_offset, size);
      } else if (size == share->size() && subdomains.size() > 1) {
        sum = data;
      } else {
        copy_to_shared(result + share_offset, data, size);
      }
      offset += size;
    } while (offset < share->end);
    if (&subdomain != subdomains.data()) sum = result;
  }
  if (level == 0) co_return staged_output_.write_back(output_, chunk_offset_, chunk_bytes_);
  if (uses_private_buffer) copy_to_shared(destination, result, share->size());
  context_.publish(step_);
}

Task HierarchicalReduction::run() {
  const Bytes total_bytes = input_.size();
  const Bytes chunk_bytes =
      get_segment_bytes(total_bytes, context_.get_max_publish_bytes(), element_size_);
  if (!receives_result_ || input_.base != output_.base) {
    exported_buffer_ = context_.try_describe_export(input_, CmaPolicy::never);
  }
  const int top_level = levels_.get_top_level();
  do {
    chunk_bytes_ = std::min(chunk_bytes, total_bytes - chunk_offset_);
    if (step_ > 0) context_.finish_steps_before(step_);
    while (!try_publish_input()) co_await ticket_.wait_for_flag();
    int level = get_top_stage_level();
    for (int upward_level = 1; upward_level <= top_level; ++upward_level) {
      co_await run_stage(levels_[upward_level].subdomains,
                         upward_level < top_level ? upward_level : level, upward_level == 1);
    }
    while (level > 0) {
      const Domain& domain = levels_[level].domain;
      level = root_index_ == all_ranks ? level - 1 : 0;
      co_await run_stage({&domain, 1}, level, false);
    }
    ++step_;
  } while ((chunk_offset_ += chunk_bytes) < total_bytes);
  if (exported_buffer_) {
    context_.finish_steps_before(step_);
    while (!context_.have_all_finished(step_ - 1)) co_await ticket_.wait_for_flag();
  }
  ticket_.finish_algorithm(step_);
}

}  // namespace

// A reduce-scatter up the levels, then an allgather down. At each level the ranks of a domain
// partition the chunk; a small chunk stays with the leaders, which makes this a plain tree. Each
// element is combined once, or identically in each top subdomain, so all ranks get the same bits.
// Cost: two steps per level and chunk; each rank combines about one chunk in total.
Task run_reduce_tree(CallTicket ticket, ConstBuffer input, Buffer output, Reduction reduction,
                     int root) {
  const CallGuard guard = co_await ticket;
  HierarchicalReduction tree_reduction(ticket, input, output, reduction, root);
  co_await tree_reduction.run();
}

// Each rank reads each chunk from the leader of the smallest domain that it does not lead itself.
// Cost: one step per level, which the chunks overlap.
Task run_bcast_tree(CallTicket ticket, Buffer data, int root) {
  const CallGuard guard = co_await ticket;
  ShmContext& context = ticket.get_context();
  const HierarchyLevels& levels = context.get_levels();
  int parent = -1;
  bool has_readers = false;
  for (int level = 1; level <= levels.get_top_level() && parent < 0; ++level) {
    const int leader =
        HierarchyLevels::get_leader(levels[level].domain, levels.index_by_local_rank[root]);
    if (leader == levels.get_index()) {
      has_readers = levels[level].domain.size > 1;
    } else {
      parent = levels.local_rank_by_index[leader];
    }
  }

  const Bytes total_bytes = data.size();
  const Bytes chunk_bytes = get_pipeline_chunk_bytes(context, total_bytes);
  const std::optional<Slot::ExportedBuffer> exported_buffer =
      has_readers ? context.try_describe_export(data, CmaPolicy::if_faster) : std::nullopt;
  Step step = 0;
  for (Bytes offset = 0; step == 0 || offset < total_bytes; offset += chunk_bytes) {
    const Bytes size = std::min(chunk_bytes, total_bytes - offset);
    if (parent >= 0) {
      while (!context.has_published(parent, step)) co_await ticket.wait_for_flag();
      if (offset + size < total_bytes) context.prefetch_slot(parent, step + 1);
      const PublishedSlot slot = context.get_published_slot(parent, step);
      context.read(slot, slot.is_exported() ? offset : 0, data, offset, size);
    }
    if (exported_buffer) {
      while (!context.export_buffer(step, *exported_buffer)) co_await ticket.wait_for_flag();
    } else if (has_readers) {
      std::byte* destination = nullptr;
      while (!(destination = context.try_reserve(step, size))) co_await ticket.wait_for_flag();
      pack_to_shared(data, offset, {destination, size});
      context.publish(step);
    }
    context.finish_steps_before(++step);
  }
  while (exported_buffer && !context.have_all_finished(step - 1)) co_await ticket.wait_for_flag();
  ticket.finish_algorithm(step);
}

}  // namespace dunlin::coll::shared_memory
