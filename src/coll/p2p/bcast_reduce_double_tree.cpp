// Each half of the data is pipelined through a binary tree of its own. A rank is a leaf in at least
// one of the two, so it sends and receives no more than the size of the data.
// Cost: one transfer of the data, and two chunks for each of the log2 P levels.
#include <algorithm>
#include <array>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/tree.hpp"

namespace dunlin::coll::p2p {
namespace {

// One chunk of a rank's pipeline.
struct TreeChunk {
  Bytes offset = 0;
  Bytes size = 0;
  StagingBuffer input;
  StagingBuffer output;
  std::array<StagingBuffer, 2> child_results;
  // These come last, so that they are cancelled before their buffers are freed.
  std::array<ReceiveAwaiter, 2> receives;
  std::array<SendAwaiter, 2> sends;
};

// For each chunk of one half, calls `post_receives(tree, chunk)` and, when they are complete,
// `post_sends(tree, chunk)`. The next chunk's receives and the last ones' sends are then pending.
Task run_tree_pipeline(CollectiveCall call, Rank root, bool is_mirrored, Bytes begin, Bytes end,
                       Bytes element_size, auto post_receives, auto post_sends) {
  if (begin == end) co_return;
  const Tree tree = Tree::make_binary(call.get_rank(), call.size(), root, is_mirrored);
  const Bytes chunk_bytes =
      get_segment_bytes(end - begin,
                        std::clamp((end - begin) / tuning::tree_chunk_count,
                                   tuning::min_tree_chunk_bytes, tuning::max_tree_chunk_bytes),
                        element_size);
  const Count chunk_count = count_segments(end - begin, chunk_bytes);
  std::array<TreeChunk, 4> chunks;
  for (Count index = 0; index <= chunk_count; ++index) {
    if (index < chunk_count) {
      TreeChunk& next = chunks[index % chunks.size()];
      for (SendAwaiter& send : next.sends) co_await send;
      next.offset = begin + index * chunk_bytes;
      next.size = clip_segment(end, next.offset, chunk_bytes);
      post_receives(tree, next);
    }
    if (index == 0) continue;
    TreeChunk& chunk = chunks[(index - 1) % chunks.size()];
    for (ReceiveAwaiter& receive : chunk.receives) co_await receive;
    post_sends(tree, chunk);
  }
  for (TreeChunk& chunk : chunks) {
    for (SendAwaiter& send : chunk.sends) co_await send;
  }
}

Task run_both_trees(const CollectiveCall& call, Rank root, Bytes total_bytes, Bytes element_size,
                    auto post_receives, auto post_sends) {
  const Bytes middle =
      call.size() > 2 ? total_bytes / 2 / element_size * element_size : total_bytes;
  return when_all(
      run_tree_pipeline(call, root, false, 0, middle, element_size, post_receives, post_sends),
      run_tree_pipeline(call, root, true, middle, total_bytes, element_size, post_receives,
                        post_sends));
}

}  // namespace

Task run_bcast_double_tree(CollectiveCall call, Buffer data, Rank root) {
  const bool is_root = call.get_rank() == root;
  const auto get_target = [&](TreeChunk& chunk) {
    return chunk.output.get_output_range(data, chunk.offset, chunk.size);
  };
  const auto post_receives = [&](const Tree& tree, TreeChunk& chunk) {
    if (is_root) return;
    chunk.receives[0] = call.receive(tree.parent, make_byte_buffer(get_target(chunk), chunk.size));
  };
  const auto post_sends = [&](const Tree& tree, TreeChunk& chunk) {
    const std::byte* source =
        is_root ? chunk.input.get_input_range(data, chunk.offset, chunk.size) : get_target(chunk);
    for (int i = 0; i < tree.child_count; ++i) {
      chunk.sends[i] = call.send(tree.child_list[i], make_byte_buffer(source, chunk.size));
    }
    if (!is_root) chunk.output.write_back(data, chunk.offset, chunk.size);
  };
  co_await run_both_trees(call, root, data.size(), 1, post_receives, post_sends);
}

Task run_reduce_double_tree(CollectiveCall call, ConstBuffer input, Buffer output,
                            Reduction reduction, Rank root) {
  const bool is_root = call.get_rank() == root;
  const auto post_receives = [&](const Tree& tree, TreeChunk& chunk) {
    for (int i = 0; i < tree.child_count; ++i) {
      chunk.receives[i] =
          call.receive(tree.child_list[i],
                       make_byte_buffer(chunk.child_results[i].reserve(chunk.size), chunk.size));
    }
  };
  const auto post_sends = [&](const Tree& tree, TreeChunk& chunk) {
    const std::byte* sum = chunk.input.get_input_range(input, chunk.offset, chunk.size);
    for (int i = 0; i < tree.child_count; ++i) {
      std::byte* result = is_root ? chunk.output.get_output_range(output, chunk.offset, chunk.size)
                                  : chunk.child_results[0].data();
      reduction.combine(sum, chunk.child_results[i].data(), result, chunk.size);
      sum = result;
    }
    if (is_root) return chunk.output.write_back(output, chunk.offset, chunk.size);
    chunk.sends[0] = call.send(tree.parent, make_byte_buffer(sum, chunk.size));
  };
  co_await run_both_trees(call, root, input.size(), reduction.get_element_size(input.size()),
                          post_receives, post_sends);
}

}  // namespace dunlin::coll::p2p
