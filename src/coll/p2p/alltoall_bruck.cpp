#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// Bruck's algorithm: a block whose destination is k ranks ahead is forwarded once per set bit of k.
// Cost: ceil(log2 P) rounds of one message, each with half of the blocks.
Task run_alltoall_bruck(CollectiveCall call, Blocks send_blocks, Blocks receive_blocks) {
  const int rank_count = call.size();
  const Bytes block_bytes = receive_blocks[0].size();
  StagingBuffer staging;
  std::byte* rotated_blocks = staging.reserve(2 * block_bytes * rank_count);
  std::byte* send_buffer = rotated_blocks + rank_count * block_bytes;
  std::byte* receive_buffer = send_buffer + rank_count / 2 * block_bytes;
  for (int k = 0; k < rank_count; ++k) {
    pack(send_blocks[call.get_rank_after(k)], 0, {rotated_blocks + k * block_bytes, block_bytes});
  }
  for (int bit = 1; bit < rank_count; bit *= 2) {
    Bytes size = 0;
    for (int k = bit; k < rank_count; k = (k + 1) | bit, size += block_bytes) {
      copy_bytes(send_buffer + size, rotated_blocks + k * block_bytes, block_bytes);
    }
    ReceiveAwaiter pending_receive =
        call.receive(call.get_rank_before(bit), make_byte_buffer(receive_buffer, size));
    co_await call.send(call.get_rank_after(bit), make_byte_buffer(send_buffer, size));
    co_await pending_receive;
    size = 0;
    for (int k = bit; k < rank_count; k = (k + 1) | bit, size += block_bytes) {
      copy_bytes(rotated_blocks + k * block_bytes, receive_buffer + size, block_bytes);
    }
  }
  for (int k = 0; k < rank_count; ++k) {
    unpack(receive_blocks[call.get_rank_before(k)], 0,
           {rotated_blocks + k * block_bytes, block_bytes});
  }
}

}  // namespace dunlin::coll::p2p
