// The small-message path: contiguous data of one step, in a small flat context with no call in
// progress. Latency is one transfer of the data's cache lines plus the surrounding instructions, so
// this is the algorithm of flat.cpp without a coroutine frame or a rule table lookup. It publishes
// the same slots, so each rank of a call may take either path.
#pragma once

#include <array>
#include <string_view>

#include "base/selection_observer.hpp"
#include "coll/collectives.hpp"
#include "coll/shm/call_ticket.hpp"
#include "coll/shm/team_shm_state.hpp"

namespace dunlin::coll::small_message {

constexpr std::string_view algorithm_name = "flat";
constexpr std::array supported_kinds = {
    Kind::barrier,  Kind::bcast,  Kind::gather,    Kind::scatter, Kind::allgather,
    Kind::alltoall, Kind::reduce, Kind::allreduce, Kind::scan,    Kind::exscan};

// Returns the team's context if its next call can take this path, and otherwise null. The call
// publishes `block_count` blocks of the size of `data`.
inline ShmContext* select_context(Team& team, Kind kind, const ConstBuffer& data,
                                  int block_count = 1) {
  const TeamShmState* state = team.get_shm_state();
  if (!state || !state->has_no_deferred_calls() || !data.is_contiguous()) return nullptr;
  const SmallMessagePath& path = state->small_message_paths[to_index(kind)];
  if (block_count * data.size() > path.max_bytes) return nullptr;
  ShmContext* context = path.context;
  const std::uint64_t number = team.get_call_count() + 1;
  const bool can_begin =
      context && context->can_begin_immediately(number) && !team.has_failed() &&
      !(DeviceCheckSchedule::covers(kind) && state->device_checks.is_due(number));
  return can_begin ? context : nullptr;
}

// The same for a reduction, which needs a kernel. In place it also needs a buffer for partial
// results.
inline ShmContext* select_reduction_context(Team& team, Kind kind, const ConstBuffer& input,
                                            const Buffer& output, const Reduction& reduction) {
  ShmContext* context = select_context(team, kind, input);
  return context && reduction.get_kernel() && !output.is_on_device() &&
                 (input.size() <= Slot::max_inline_bytes || context->size() == 2 ||
                  input.base != output.base)
             ? context
             : nullptr;
}

[[gnu::cold, gnu::noinline]] inline void record_selection(Kind kind, Bytes size) {
  record_algorithm(get_collective_name(kind), algorithm_name,
                   size == Signature::unknown_bytes ? 0 : size);
}

// What each writer publishes: `size` bytes from `data` on, without the `gap_bytes` at `gap_offset`.
struct Payload {
  void copy_to(std::byte* destination, CopyTarget target) const {
    copy_to_shared(destination, data, gap_offset, target);
    copy_to_shared(destination + gap_offset, data + gap_offset + gap_bytes, size - gap_offset,
                   target);
  }

  const std::byte* data;
  Bytes size;
  Bytes gap_offset = 0;
  Bytes gap_bytes = 0;
};

// A copy within this rank, which overlaps the wait for the others.
struct LocalCopy {
  std::byte* destination = nullptr;
  const std::byte* source = nullptr;
  Bytes size = 0;
};

[[gnu::noinline]] inline bool try_publish_staged(ShmContext& context, Payload payload) {
  std::byte* destination = context.try_reserve(0, payload.size);
  if (!destination) return false;
  payload.copy_to(destination, context.get_reserved_target());
  context.publish(0);
  return true;
}

[[gnu::always_inline]] inline bool try_publish(ShmContext& context, const Payload& payload) {
  if (payload.size > Slot::max_inline_bytes) return try_publish_staged(context, payload);
  // NOLINTNEXTLINE(*-member-init): written before use
  std::array<std::byte, Slot::max_inline_bytes> packed;
  const std::byte* data = payload.gap_offset == 0 ? payload.data + payload.gap_bytes : payload.data;
  if (payload.gap_offset != 0 && payload.gap_offset != payload.size) {
    payload.copy_to(packed.data(), CopyTarget::local);
    data = packed.data();
  }
  context.publish_inline(data, payload.size);
  return true;
}

[[gnu::always_inline]] inline void read_sources(ShmContext& context, RankRange sources, Bytes size,
                                                const auto& reader) {
  reader(context);
  if (size > Slot::max_inline_bytes) context.finish_reading(sources, size, 0);
}

template <class Reader>
Task continue_exchange(ShmContext& context, CollectiveCall call, bool is_published, Payload payload,
                       RankRange sources, Reader reader) {
  const CallGuard guard(&context);
  while (!is_published && !try_publish_staged(context, payload))
    co_await ShmContext::FlagAwaiter(context, call);
  for (RankRange pending = sources; !context.have_all_published(pending, 0);)
    co_await ShmContext::FlagAwaiter(context, call);
  read_sources(context, sources, payload.size, reader);
}

// Publishes `payload` if `is_writer`, and calls `reader(context)` once all `sources` have.
template <class Reader>
[[gnu::always_inline]] inline Task run_flat_exchange(ShmContext& context, Team& team,
                                                     const Signature& signature, bool is_writer,
                                                     const Payload& payload, RankRange sources,
                                                     Reader reader,
                                                     const LocalCopy& local_copy = {}) {
  if (is_recording_selections()) [[unlikely]] {
    record_selection(signature.kind, signature.bytes);
  }
  const std::uint64_t number = team.take_call_number();
  context.get_sequencer().take_ticket();
  context.begin_call(team, number, signature, team.get_entry_point());
  CallGuard guard(&context);
  const bool is_published = !is_writer || try_publish(context, payload);
  if (local_copy.destination != local_copy.source)
    copy_to_local(local_copy.destination, local_copy.source, local_copy.size);
  for (RankRange pending = sources; !is_published || !context.have_all_published(pending, 0);) {
    if (context.spin_until_flag_set(0) && is_published) continue;
    Task continuation = continue_exchange(context, CollectiveCall(team, signature, number),
                                          is_published, payload, sources, reader);
    guard.release();
    return continuation;
  }
  read_sources(context, sources, payload.size, reader);
  return {};
}

inline Task run_barrier(ShmContext& context, Team& team) {
  static constexpr std::byte placeholder{};
  return run_flat_exchange(context, team, {Kind::barrier}, true, {&placeholder, 0},
                           {0, context.size()}, [](ShmContext&) {});
}

inline Task run_bcast(ShmContext& context, Team& team, const Buffer& data, Rank root) {
  const bool is_root = root == context.get_local_rank();
  std::byte* bytes = data.data();
  const Bytes size = data.size();
  return run_flat_exchange(context, team, {Kind::bcast, root, data}, is_root, {bytes, size},
                           {root, is_root ? root : root + 1}, [=](const ShmContext& published) {
                             if (!is_root) {
                               copy_to_local(bytes, published.view_single_step(root, size), size);
                             }
                           });
}

// Copies a block of each of the other `sources` to consecutive `blocks`. With `is_per_rank`, a slot
// has a block for each rank but its writer, as in flat.cpp.
[[gnu::always_inline]] inline void read_blocks(const ShmContext& context, RankRange sources,
                                               std::byte* blocks, Bytes block_bytes,
                                               bool is_per_rank) {
  const int local_rank = context.get_local_rank();
  for (int source = sources.first; source < sources.end; ++source, blocks += block_bytes) {
    if (source == local_rank) continue;
    const Bytes offset = is_per_rank ? (local_rank - (local_rank > source)) * block_bytes : 0;
    copy_to_local(blocks, context.view(context.get_published_slot(source, 0), offset, block_bytes),
                  block_bytes);
  }
}

// An allgather if `root` is `all_ranks`. `all_blocks` holds equal-sized, contiguous blocks.
inline Task run_gather(ShmContext& context, Team& team, const ConstBuffer& local_data,
                       std::byte* all_blocks, Rank root) {
  const bool is_for_all_ranks = root == all_ranks;
  const bool receives_result = is_for_all_ranks || root == context.get_local_rank();
  const std::byte* bytes = local_data.data();
  const Bytes size = local_data.size();
  const Signature signature{is_for_all_ranks ? Kind::allgather : Kind::gather,
                            is_for_all_ranks ? proc_null : root, local_data};
  const int local_rank = context.get_local_rank();
  const RankRange sources{0, receives_result ? context.size() : 0};
  return run_flat_exchange(
      context, team, signature, root != local_rank, {bytes, size}, sources,
      [=](const ShmContext& published) {
        read_blocks(published, sources, all_blocks, size, false);
      },
      receives_result ? LocalCopy{all_blocks + local_rank * size, bytes, size} : LocalCopy{});
}

// An alltoall if `root` is `all_ranks`. The blocks are equal-sized and contiguous.
inline Task run_scatter(ShmContext& context, Team& team, const std::byte* send_blocks,
                        const Buffer& first_block, Rank root) {
  std::byte* receive_blocks = first_block.data();
  const Bytes block_bytes = first_block.size();
  const bool is_from_all_ranks = root == all_ranks;
  const int local_rank = context.get_local_rank();
  const bool is_writer = is_from_all_ranks || root == local_rank;
  const Bytes local_offset = local_rank * block_bytes;
  const Signature signature{is_from_all_ranks ? Kind::alltoall : Kind::scatter,
                            is_from_all_ranks ? proc_null : root, first_block};
  const RankRange sources =
      is_from_all_ranks ? RankRange{0, context.size()} : RankRange{root, root + 1};
  return run_flat_exchange(
      context, team, signature, is_writer,
      {send_blocks, (context.size() - 1) * block_bytes, local_offset, block_bytes}, sources,
      [=](const ShmContext& published) {
        read_blocks(published, sources, receive_blocks, block_bytes, true);
      },
      is_writer ? LocalCopy{receive_blocks + (is_from_all_ranks ? local_offset : 0),
                            send_blocks + local_offset, block_bytes}
                : LocalCopy{});
}

// Combines the data of the first `sources` ranks in rank order, with the operation's `kernel`.
[[gnu::always_inline]] inline Task run_flat_reduction(ShmContext& context, Team& team,
                                                      const Signature& signature, bool is_writer,
                                                      int sources, const ConstBuffer& input,
                                                      const Buffer& output, Kernel kernel) {
  const std::byte* local_data = input.data();
  std::byte* result = output.data();
  const Bytes size = input.size();
  const auto reader = [=](const ShmContext& published) {
    if (sources == 0 || size == 0) return;
    const auto get_data = [&](int local_rank) {
      return local_rank == published.get_local_rank()
                 ? local_data
                 : published.view_single_step(local_rank, size);
    };
    // In place, only the final result may overwrite the input.
    alignas(16) std::array<std::byte, Slot::max_inline_bytes> partial_buffer;
    std::byte* partial = size <= partial_buffer.size() ? partial_buffer.data() : result;
    const std::byte* sum = get_data(0);
    if (sources == 1 && sum != result) copy_bytes(result, sum, size);
    for (int local_rank = 1; local_rank < sources; ++local_rank, sum = partial) {
      kernel(sum, get_data(local_rank), local_rank + 1 < sources ? partial : result, size);
    }
  };
  return run_flat_exchange(context, team, signature, is_writer, {local_data, size}, {0, sources},
                           reader);
}

[[gnu::always_inline]] inline Task run_reduce(ShmContext& context, Team& team,
                                              const ConstBuffer& input, const Buffer& output,
                                              Kernel kernel, OpId op, Rank root) {
  const bool is_for_all_ranks = root == all_ranks;
  const bool receives_result = is_for_all_ranks || root == context.get_local_rank();
  const Signature signature{is_for_all_ranks ? Kind::allreduce : Kind::reduce,
                            is_for_all_ranks ? proc_null : root, input, op};
  return run_flat_reduction(context, team, signature, root != context.get_local_rank(),
                            receives_result ? context.size() : 0, input, output, kernel);
}

inline Task run_scan(ShmContext& context, Team& team, Kind kind, const ConstBuffer& input,
                     const Buffer& output, Kernel kernel, OpId op) {
  const int local_rank = context.get_local_rank();
  return run_flat_reduction(context, team, {kind, proc_null, input, op},
                            local_rank + 1 < context.size(),
                            local_rank + (kind == Kind::scan ? 1 : 0), input, output, kernel);
}

}  // namespace dunlin::coll::small_message
