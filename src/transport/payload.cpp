#include "transport/payload.hpp"

#include "base/error.hpp"

namespace dunlin::transport {

void throw_truncated_packet(Proc source, Bytes size, Bytes expected_size) {
  fail(ErrorClass::intern,
       "protocol error: packet from process {} has {} bytes; expected at least {}",
       to_index(source), size, expected_size);
}

}  // namespace dunlin::transport
