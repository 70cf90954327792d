#pragma once

#include "datatype/buffer.hpp"
#include "io/storage.hpp"

namespace dunlin::io {

// The parameters of one read or write: `make_read_access(buffer).with_offset(n).as_collective()`.
struct Access {
  enum class Positioning { individual_pointer, offset, shared_pointer };

  Direction direction;
  Buffer data;
  Positioning positioning = Positioning::individual_pointer;
  Count offset = 0;
  bool is_collective = false;

  Access with_offset(Count etype_count) const {
    return {direction, data, Positioning::offset, etype_count, is_collective};
  }
  Access with_shared_pointer() const {
    return {direction, data, Positioning::shared_pointer, 0, is_collective};
  }
  Access as_collective() const { return {direction, data, positioning, offset, true}; }
  Access as_ordered() const { return with_shared_pointer().as_collective(); }
};

inline Access make_read_access(const Buffer& data = {}) { return {Direction::read, data}; }
inline Access make_write_access(const ConstBuffer& data = {}) {
  return {Direction::write, to_mutable_buffer(data)};
}

}  // namespace dunlin::io
