// The contiguous blocks of a datatype, for transfers that do not use `pack`.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "datatype/datatype.hpp"

namespace dunlin {

// Bytes that are adjacent both in memory and in the packed form.
struct Block {
  Aint offset;  // from the buffer's base
  Bytes size;
};

// Lists the blocks of the packed range [offset, offset + size) of consecutive elements of `type`,
// in packed order, until `blocks` is full. Returns the filled prefix of `blocks`.
std::span<Block> list_blocks(const Datatype& type, Bytes offset, Bytes size,
                             std::span<Block> blocks);

template <class Visit>
void for_each_block(const Datatype& type, Bytes offset, Bytes size, Visit visit) {
  std::array<Block, 128> batch;
  for (const Bytes end = offset + size; offset < end;) {
    for (const Block& block : list_blocks(type, offset, end - offset, batch)) {
      visit(block);
      offset += block.size;
    }
  }
}

// The smallest block that encloses `count` elements. Fails with MPI_ERR_COUNT on overflow.
Block compute_footprint(const Datatype& type, Count count);

// Whether the byte offsets of `count` elements are strictly increasing.
bool is_ascending(const Datatype& type, Count count);

// A type of bytes whose one element is the packed range [offset, offset + size) of `type`, moved by
// `displacement`.
Ref<Datatype> slice_type(const Datatype& type, Bytes offset, Bytes size, Aint displacement);

// Encodes a type's layout, extent and element type for another process. The encoded size depends on
// the complexity of the type, not on the size of its data.
std::vector<std::byte> serialize_type(const Datatype& type);
// Returns a committed type. Fails with MPI_ERR_TYPE on malformed `bytes`. The true bounds are
// recomputed, so a range check with `compute_footprint` is valid for any input.
Ref<Datatype> deserialize_type(std::span<const std::byte> bytes);

}  // namespace dunlin
