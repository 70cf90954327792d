#include "coll/local_copy.hpp"

#include <algorithm>

#include "coll/tuning.hpp"
#include "memory/staging_buffer.hpp"

namespace dunlin::coll {

Error make_local_block_error(Bytes sent_bytes, Bytes received_bytes) {
  return {sent_bytes > received_bytes ? ErrorClass::truncate : ErrorClass::not_same,
          format_text("this rank sends {} bytes to itself, but its receive block has {} bytes",
                      sent_bytes, received_bytes)};
}

void copy_local_range(const ConstBuffer& from, const Buffer& to, Bytes offset, Bytes size,
                      StoreMode store_mode) {
  const Bytes end = std::min({offset + size, from.size(), to.size()});
  if (offset >= end || (from.base == to.base && from.type == to.type)) return;
  if (from.is_contiguous()) {
    return unpack_fragment(to, offset, {from.data() + offset, end - offset}, store_mode);
  }
  if (to.is_contiguous()) return pack(from, offset, {to.data() + offset, end - offset});
  StagingBuffer staging;
  for (Bytes chunk_bytes = 0; offset < end; offset += chunk_bytes) {
    chunk_bytes = std::min(end - offset, tuning::local_copy_chunk_bytes);
    unpack(to, offset, {staging.get_input_range(from, offset, chunk_bytes), chunk_bytes});
  }
}

void copy_local_block(const ConstBuffer& from, const Buffer& to, StoreMode store_mode) {
  if (from.size() > to.size()) throw make_local_block_error(from.size(), to.size());
  copy_local_range(from, to, 0, from.size(), store_mode);
}

}  // namespace dunlin::coll
