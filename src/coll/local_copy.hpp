// Copies of the block that a rank sends to itself.
#pragma once

#include "base/error.hpp"
#include "memory/unpack_fragment.hpp"

namespace dunlin::coll {

[[gnu::cold]] Error make_local_block_error(Bytes sent_bytes, Bytes received_bytes);

// Both do nothing in place. `offset` and `size` refer to the packed form.
void copy_local_range(const ConstBuffer& from, const Buffer& to, Bytes offset, Bytes size,
                      StoreMode store_mode = StoreMode::by_size);
void copy_local_block(const ConstBuffer& from, const Buffer& to,
                      StoreMode store_mode = StoreMode::by_size);

}  // namespace dunlin::coll
