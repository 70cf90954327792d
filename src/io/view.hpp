#pragma once

#include "datatype/blocks.hpp"
#include "io/representation.hpp"

namespace dunlin::io {

// The bytes of a file that a process sees: its filetype, tiled from a displacement on. A position
// counts those bytes alone, and an offset counts all of the file's.
class View {
 public:
  View(Aint displacement, const Datatype& etype, const Datatype& filetype,
       const Representation& representation);

  Aint get_displacement() const { return displacement_; }
  const Datatype& get_etype() const { return *etype_; }
  const Datatype& get_filetype() const { return *filetype_; }
  const Representation& get_representation() const { return *representation_; }
  // The filetype and the etype's size, in the file's representation.
  const Datatype& get_tile() const { return *tile_; }
  Bytes get_etype_bytes() const { return etype_bytes_; }

  // Throws if the filetype's displacements decrease, or if it overlaps itself unless `may_overlap`.
  void check_order(bool may_overlap) const;

  // The position of etype number `index`. Throws unless `size` bytes there have valid offsets.
  Bytes get_position(Count index, Bytes size) const;
  Aint get_file_offset(Bytes position) const;
  // The first position in [begin, end) at or after file offset `offset`, or else `end`. The range
  // must be ascending.
  Bytes find_first_position(Aint offset, Bytes begin, Bytes end) const;
  // The index of the first etype that is entirely after the end of a file of `file_size` bytes.
  Count get_end_index(Aint file_size) const;

  // Whether offsets grow with positions in this range. The standard demands it except for
  // overlapping reads, and the fast paths rely on it.
  bool is_ascending(Bytes position, Bytes size) const;
  // The smallest contiguous file range that covers a nonempty, ascending range of positions.
  Block get_bounding_range(Bytes position, Bytes size) const;
  // The view as a buffer, given that `memory` holds a copy of the file starting at `offset`.
  Buffer make_buffer(std::byte* memory, Aint offset) const {
    return {reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(memory) - offset + displacement_),
            INT64_MAX, tile_.get()};
  }

 private:
  Aint displacement_;
  Ref<const Datatype> etype_;
  Ref<const Datatype> filetype_;
  const Representation* representation_;
  Ref<const Datatype> tile_;
  Bytes etype_bytes_;
};

// The mean size of the first contiguous blocks of a nonempty packed range.
Bytes estimate_block_bytes(const Datatype& type, Bytes offset, Bytes size);

}  // namespace dunlin::io
