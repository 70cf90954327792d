// external32, the standard's portable representation: big-endian, with fixed sizes and no padding.
#pragma once

#include "datatype/buffer.hpp"

namespace dunlin {

Aint get_external32_size(TypeId id);
// Fails with MPI_ERR_COUNT on overflow.
Bytes get_external32_size(const Datatype& type, Count count);

// `out` must hold `get_external32_size` bytes. Fails with MPI_ERR_CONVERSION if a long or a wide
// character is out of range.
void pack_external32(const ConstBuffer& source, std::byte* out);
// Converts the complete basic elements of `in` that fit in `destination`. Returns their native
// size.
Bytes unpack_external32(std::span<const std::byte> in, const Buffer& destination);

}  // namespace dunlin
