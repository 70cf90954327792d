// Two-phase I/O. If the ranks' views interleave in small blocks, the file is divided into windows.
// An aggregator transfers each window between the file and its memory in large requests, and
// exchanges the blocks with their owners by messages.
//
// Each round covers consecutive windows, equally many for each aggregator. An owner describes its
// part of a window by a slice of its filetype, which the aggregator uses as the datatype of the
// message. No offset list is built, so the cost depends on the filetype's description and the
// bytes, not on the number of blocks: in each round one reduction, and two messages for each
// nonempty slice. No array has the size of the team. Rounds skip file ranges that no rank accesses.
#include "io/two_phase.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "base/counters.hpp"
#include "coll/collectives.hpp"
#include "comm/sparse_exchange.hpp"
#include "io/tuning.hpp"
#include "memory/staging_buffer.hpp"

namespace dunlin::io {
namespace {

Counter slice_counter("file_slices",
                      "Parts of collective accesses that this rank exchanged with aggregators");

constexpr Aint no_offset = INT64_MAX;

// `fields` consists of 64-bit integers.
template <class Fields>
Task reduce_fields(coll::Team& team, Fields& fields, OpId op) {
  constexpr Count field_count = sizeof(Fields) / sizeof(std::uint64_t);
  const Buffer buffer{reinterpret_cast<std::byte*>(&fields), field_count,
                      &Datatype::get_named(TypeId::int64)};
  return coll::allreduce(team, buffer, buffer, Op::get_named(op));
}

// The two halves of the summary that selects between two-phase and independent I/O.
struct AccessMaxima {
  Aint negated_start = -no_offset;
  Aint end = 0;
  std::int64_t block_count = 0;
  std::int64_t requires_independent = false;
  std::int64_t is_remote = false;
};
struct AccessSums {
  std::int64_t range_bytes = 0;  // of the bounding ranges
  std::int64_t size = 0;
  std::int64_t block_count = 0;
};

std::pair<AccessMaxima, AccessSums> summarize_access(const LocalAccess& local_access,
                                                     int rank_count) {
  const View& view = local_access.view;
  const Bytes size = local_access.data.size();
  AccessMaxima maxima{.requires_independent =
                          local_access.is_atomic || !view.is_ascending(local_access.position, size),
                      .is_remote = !local_access.storage.is_local()};
  if (size == 0 || maxima.requires_independent) return {maxima, {}};
  const Block range = view.get_bounding_range(local_access.position, size);
  maxima.negated_start = -range.offset;
  maxima.end = range.offset + range.size;
  maxima.block_count = size / estimate_block_bytes(view.get_tile(), local_access.position, size);
  const auto limit_addend = [&](Bytes value) -> std::int64_t {
    return std::min<Bytes>(value, INT64_MAX / rank_count);
  };
  return {maxima, {limit_addend(range.size), limit_addend(size), limit_addend(maxima.block_count)}};
}

bool is_two_phase_faster(const AccessMaxima& maxima, const AccessSums& sums, int rank_count,
                         Direction direction) {
  const bool is_local = !maxima.is_remote;
  const bool is_cached_read = is_local && direction == Direction::read;
  const Bytes large_block_bytes = is_cached_read ? tuning::cached_read_large_block_bytes
                                                 : tuning::get_params(is_local).large_block_bytes;
  const double max_reread_factor = is_cached_read ? tuning::max_cached_reread_factor : 1;
  const double span = maxima.end + maxima.negated_start;
  const bool is_interleaved = sums.range_bytes > max_reread_factor * span &&
                              sums.block_count > tuning::max_independent_block_count * rank_count;
  const bool is_dense = span / tuning::max_sparsity_factor < sums.size;
  return is_interleaved && is_dense &&
         static_cast<Bytes>(sums.size / sums.block_count) < large_block_bytes;
}

// Sets `start` to the file offset of the first round if two-phase I/O is faster. Contiguous
// accesses need only one reduction.
Task select_start_offset(coll::Team& team, const LocalAccess& local_access, Aint& start) {
  auto [maxima, sums] = summarize_access(local_access, team.size());
  co_await reduce_fields(team, maxima, OpId::max);
  if (maxima.requires_independent || maxima.block_count <= tuning::max_independent_block_count) {
    co_return;
  }
  co_await reduce_fields(team, sums, OpId::sum);
  if (is_two_phase_faster(maxima, sums, team.size(), local_access.direction)) {
    start = -maxima.negated_start;
  }
}

class TwoPhaseIo {
 public:
  TwoPhaseIo(coll::Team& team, const LocalAccess& local_access, Bytes size,
             const CollectiveParams& params, CollectiveError& collective_error)
      : team_(team),
        local_access_(local_access),
        params_(params),
        collective_error_(collective_error),
        position_(local_access.position),
        end_(local_access.position + size) {}

  Task run_rounds(Aint start) {
    while (start != no_offset) {
      const Buffer& data = local_access_.data;
      const Bytes first = position_;
      co_await exchange_slices(start);
      const Bytes offset = first - local_access_.position;
      const Bytes size = position_ - first;
      if (local_access_.direction == Direction::write) {
        const std::byte* packed = staging_buffer_.get_input_range(data, offset, size);
        co_await coll::exchange_with_neighbors(team_, {owners_, aggregators_},
                                               get_local_blocks(packed), get_window_blocks());
        collective_error_.try_run([&] {
          for (const auto& [index, window] : windows_) write_window(window);
        });
      } else {
        collective_error_.try_run([&] {
          for (const auto& [index, window] : windows_) read_window(window);
        });
        std::byte* packed = staging_buffer_.get_output_range(data, offset, size);
        co_await coll::exchange_with_neighbors(team_, {aggregators_, owners_}, get_window_blocks(),
                                               get_local_blocks(packed));
        staging_buffer_.write_back(data, offset, size);
      }
    }
  }

 private:
  // The range of a window that covers its slices.
  struct Window {
    Aint start = no_offset;
    Aint end = 0;
    std::span<std::byte> memory;
    std::vector<Ref<Datatype>> slices;

    // `slice`, in a copy of the range located at `copy`.
    Buffer make_buffer(const Datatype& slice, std::byte* copy) const {
      return {reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(copy) - start), 1, &slice};
    }
  };

  // Zero-initialized, so that a failure cannot send or write stale heap contents.
  static std::span<std::byte> resize_buffer(std::vector<std::byte>& bytes, Bytes size) {
    if (bytes.size() < size) bytes.resize(size);
    return {bytes.data(), size};
  }

  Aint get_next_offset() const {
    return position_ < end_ ? local_access_.view.get_file_offset(position_) : no_offset;
  }

  // Divides this rank's bytes in the round that contains `start` into slices, and returns their
  // descriptions. It visits only the windows that the access touches.
  std::vector<SparseMessage> partition_by_window(Aint start) {
    const View& view = local_access_.view;
    const FileDomains& domains = params_.domains;
    const Aint window_bytes = domains.window_bytes;
    std::vector<SparseMessage> descriptions;
    aggregators_.clear();
    slice_sizes_.clear();
    while (position_ < end_) {
      const std::int64_t window_index = get_next_offset() / window_bytes;
      if (window_index - start / window_bytes >= domains.get_windows_per_round()) break;
      const Aint window_start = window_index * window_bytes;
      const Aint window_end = window_start + std::min(window_bytes, no_offset - window_start);
      const Bytes size = view.find_first_position(window_end, position_, end_) - position_;
      aggregators_.push_back(domains.get_aggregator(window_index));
      slice_sizes_.push_back(size);
      descriptions.emplace_back(
          aggregators_.back(),
          serialize_type(*slice_type(view.get_tile(), position_, size, view.get_displacement())));
      position_ += size;
    }
    slice_counter.add(descriptions.size());
    return descriptions;
  }

  // Sends the aggregators their slices, and advances `start` to the next round.
  Task exchange_slices(Aint& start) {
    const std::vector<SparseMessage> outgoing = partition_by_window(start);
    std::vector<SparseMessage> incoming;
    start = get_next_offset();
    const auto tag = static_cast<Tag>((2 * params_.access_number + round_count_++ % 2) &
                                      std::uint32_t{tag_upper_bound});
    co_await exchange_sparse(team_, params_.context, tag, outgoing, incoming,
                             [&] { return reduce_fields(team_, start, OpId::min); });
    allocate_windows(incoming);
  }

  void allocate_windows(const std::vector<SparseMessage>& descriptions) {
    windows_.clear();
    owners_.clear();
    owner_slices_.clear();
    for (const SparseMessage& description : descriptions) {
      Ref<Datatype> slice = deserialize_type(description.bytes);
      const Block footprint = compute_footprint(*slice, 1);
      Window& window = windows_[footprint.offset / params_.domains.window_bytes];
      window.start = std::min(window.start, footprint.offset);
      window.end = std::max<Aint>(window.end, footprint.offset + footprint.size);
      owners_.push_back(description.peer);
      owner_slices_.emplace_back(&window, slice.get());
      window.slices.push_back(std::move(slice));
    }
    Bytes total_bytes = 0;
    for (const auto& [index, window] : windows_) total_bytes += window.end - window.start;
    std::span<std::byte> memory = resize_buffer(window_storage_, total_bytes);
    for (auto& [index, window] : windows_) {
      window.memory = memory.first(window.end - window.start);
      memory = memory.subspan(window.memory.size());
    }
  }

  // Divides this round's packed data into one block for each of `aggregators_`.
  PooledVector<Buffer> get_local_blocks(const std::byte* packed) const {
    PooledVector<Buffer> blocks;
    for (const Bytes block_bytes : slice_sizes_) {
      blocks.push_back(to_mutable_buffer(make_byte_buffer(packed, block_bytes)));
      packed += block_bytes;
    }
    return blocks;
  }

  // One block for each of `owners_`.
  PooledVector<Buffer> get_window_blocks() const {
    PooledVector<Buffer> blocks;
    for (const auto& [window, slice] : owner_slices_) {
      blocks.push_back(window->make_buffer(*slice, window->memory.data()));
    }
    return blocks;
  }

  void read_window(const Window& window) const {
    const Bytes read_bytes =
        local_access_.storage.transfer(Direction::read, window.start, window.memory);
    if (read_bytes < window.memory.size()) {
      fail(ErrorClass::io, "\"{}\" shrank to {} bytes during a read",
           local_access_.storage.get_path(), window.start + read_bytes);
    }
  }

  // Writes only bytes that some rank sent; a coverage mask identifies the holes.
  void write_window(const Window& window) {
    const std::span memory = window.memory;
    const std::span coverage_mask = resize_buffer(mask_storage_, memory.size());
    std::memset(coverage_mask.data(), 0, coverage_mask.size());
    std::array<std::byte, 8_KiB> ones;
    ones.fill(std::byte{1});
    for (const Ref<Datatype>& slice : window.slices) {
      const Buffer block = window.make_buffer(*slice, coverage_mask.data());
      for (Bytes completed_bytes = 0; completed_bytes < block.size();
           completed_bytes += ones.size()) {
        unpack(block, completed_bytes,
               std::span(ones).first(std::min(ones.size(), block.size() - completed_bytes)));
      }
    }
    const auto find = [&](int value, Bytes from) -> Bytes {
      const void* found =
          std::memchr(coverage_mask.data() + from, value, coverage_mask.size() - from);
      return found ? static_cast<const std::byte*>(found) - coverage_mask.data()
                   : coverage_mask.size();
    };
    std::vector<Block> file_blocks;
    Bytes packed = 0;
    for (Bytes begin = 0; begin < coverage_mask.size();) {
      const Bytes end = find(0, begin);
      file_blocks.push_back({window.start + static_cast<Aint>(begin), end - begin});
      if (packed != begin) std::memmove(&memory[packed], &memory[begin], end - begin);
      packed += end - begin;
      begin = find(1, end);
    }
    local_access_.storage.write_scattered(file_blocks, memory.data());
  }

  coll::Team& team_;
  const LocalAccess& local_access_;
  const CollectiveParams& params_;
  CollectiveError& collective_error_;
  std::uint32_t round_count_ = 0;

  // As an owner: the remaining view positions, and the aggregator and size of this round's slices.
  Bytes position_;
  const Bytes end_;
  std::vector<Rank> aggregators_;
  std::vector<Bytes> slice_sizes_;
  StagingBuffer staging_buffer_;

  // As an aggregator: this round's windows by index, and its slices in the order of their arrival.
  std::map<std::int64_t, Window> windows_;
  std::vector<Rank> owners_;
  std::vector<std::pair<const Window*, const Datatype*>> owner_slices_;
  std::vector<std::byte> window_storage_;
  std::vector<std::byte> mask_storage_;
};

}  // namespace

Task transfer_collectively(coll::Team& team, LocalAccess local_access, CollectiveParams params,
                           CollectiveError& collective_error, Bytes& transferred_bytes) {
  Aint start = no_offset;
  if (params.is_buffering_enabled && team.size() > 1) {
    co_await select_start_offset(team, local_access, start);
  }
  if (start == no_offset) {
    collective_error.try_run([&] { transferred_bytes = transfer_independently(local_access); });
    co_return;
  }
  collective_error.try_run([&] {
    const Bytes end = local_access.position + local_access.data.size();
    const Aint limit =
        local_access.direction == Direction::read ? local_access.storage.get_size() : no_offset;
    transferred_bytes = local_access.view.find_first_position(limit, local_access.position, end) -
                        local_access.position;
  });
  TwoPhaseIo two_phase_io(team, local_access, transferred_bytes, params, collective_error);
  co_await two_phase_io.run_rounds(start);
}

}  // namespace dunlin::io
