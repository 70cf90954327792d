#include "coll/p2p/rotated_blocks.hpp"

#include <algorithm>
#include <bit>

namespace dunlin::coll::p2p {

RotatedBlocks::RotatedBlocks(const CollectiveCall& call, const Blocks& blocks)
    : call_(call), ends_(call.size() + 1) {
  for (int i = 0; i < call.size(); ++i) {
    ends_[i + 1] = ends_[i] + blocks[call.get_rank_after(i)].size();
  }
  memory_.reserve(ends_.back() + 1);
}

void RotatedBlocks::pack_blocks(const Blocks& blocks) const {
  for (int i = 0; i < call_.size(); ++i) pack(blocks[call_.get_rank_after(i)], 0, get_block(i));
}

void RotatedBlocks::unpack_blocks(const Blocks& blocks, int first_distance) const {
  for (int i = first_distance; i < call_.size(); ++i) {
    unpack(blocks[call_.get_rank_after(i)], 0, get_block(i));
  }
}

Task RotatedBlocks::allgather() const {
  for (int distance = 1; distance < call_.size(); distance *= 2) {
    const int block_count = std::min(distance, call_.size() - distance);
    ReceiveAwaiter pending_receive =
        call_.receive(call_.get_rank_after(distance), get_range(distance, block_count));
    co_await call_.send(call_.get_rank_before(distance), get_range(0, block_count));
    co_await pending_receive;
  }
}

Task RotatedBlocks::reduce_scatter(Reduction reduction) const {
  PooledBuffer received;
  for (auto distance = static_cast<int>(std::bit_floor(call_.size() - 1U)); distance > 0;
       distance /= 2) {
    const int block_count = std::min(distance, call_.size() - distance);
    const Bytes size = ends_[block_count];
    ReceiveAwaiter pending_receive = call_.receive(
        call_.get_rank_before(distance), make_byte_buffer(received.reserve(size + 1), size));
    co_await call_.send(call_.get_rank_after(distance), get_range(distance, block_count));
    co_await pending_receive;
    if (size > 0) reduction.combine(memory_.data(), received.data(), memory_.data(), size);
  }
}

}  // namespace dunlin::coll::p2p
