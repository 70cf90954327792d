#pragma once

#include <vector>

#include "datatype/buffer.hpp"
#include "datatype/constructors.hpp"

namespace dunlin::test {

using ByteVector = std::vector<std::byte>;

inline ByteVector make_byte_pattern(Bytes size) {
  ByteVector bytes(size);
  for (Bytes i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i % 251 + 1);
  return bytes;
}

// Packed bytes that are `stride` apart in otherwise zeroed memory. Stride 1 is contiguous.
struct StridedData {
  StridedData(const ByteVector& packed, Aint stride)
      : storage(packed.size() * stride),
        type(create_derived_type({Combiner::resized,
                                  true,
                                  {{Argument::Kind::count, 0}, {Argument::Kind::count, stride}},
                                  {Datatype::get_byte_type()}})),
        buffer{storage.data(), std::ssize(packed), type.get()} {
    for (Bytes i = 0; i < packed.size(); ++i) storage[i * stride] = packed[i];
  }

  ByteVector storage;
  Ref<Datatype> type;
  Buffer buffer;
};

}  // namespace dunlin::test
