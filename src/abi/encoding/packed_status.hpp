// A status encoding that packs the byte count and the cancelled flag into two private ints.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "engine/request/status.hpp"

namespace dunlin::abi {

// Implements the status members of AbiTraits. The two ints start at `offset` in MPI_Status.
template <std::size_t offset>
class PackedStatus {
 public:
  static void write_private_fields(MPI_Status& destination, const Status& status) {
    const Fields fields{static_cast<std::uint32_t>(status.bytes),
                        static_cast<std::uint32_t>(status.bytes >> 32 << 1) | status.cancelled};
    std::memcpy(reinterpret_cast<char*>(&destination) + offset, &fields, sizeof fields);
  }

  static void read_private_fields(const MPI_Status& source, Status& status) {
    Fields fields{};
    std::memcpy(&fields, reinterpret_cast<const char*>(&source) + offset, sizeof fields);
    status.bytes = Bytes{fields.high_bytes_and_cancelled} >> 1 << 32 | fields.low_bytes;
    status.cancelled = (fields.high_bytes_and_cancelled & 1) != 0;
  }

 private:
  struct Fields {
    std::uint32_t low_bytes;
    std::uint32_t high_bytes_and_cancelled;
  };
};

}  // namespace dunlin::abi
