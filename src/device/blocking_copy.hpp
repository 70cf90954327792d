// Copies that wait for the device. They serve every path that has no asynchronous form.
#pragma once

#include "datatype/buffer.hpp"
#include "device/buffer_pool.hpp"

namespace dunlin::device {

// Implements `copy_device_range`.
void copy_range_and_wait(const ConstBuffer& source, Bytes source_offset, const Buffer& destination,
                         Bytes destination_offset, Bytes size);

// Copy between the packed form of a device buffer, and pool memory of the same context and size.
void pack_and_wait(const ConstBuffer& source, const PoolBuffer& destination);
void unpack_and_wait(const PoolBuffer& source, const Buffer& destination);

}  // namespace dunlin::device
