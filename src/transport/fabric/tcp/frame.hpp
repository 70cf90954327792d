// The wire format of the built-in TCP provider. A connection carries frames in both directions.
#pragma once

#include <netinet/in.h>

#include <cstdint>

#include "base/types.hpp"

namespace dunlin::fabric::tcp {

// An endpoint's name. It starts with the socket address, which the failure detector reads.
struct Address {
  union {
    sockaddr_in6 ipv6;
    sockaddr_in ipv4;
    sockaddr generic;
  };
  std::uint32_t unused = 0;
  std::uint64_t token = 0;  // random; a connection that does not present it is closed

  socklen_t get_socket_address_size() const {
    return generic.sa_family == AF_INET ? sizeof ipv4 : sizeof ipv6;
  }
};

enum class Opcode : std::uint16_t {
  hello,           // `key` is the receiver's token and `offset` the sender's; the reply is one too
  message,         // into any posted buffer
  tagged_message,  // `key` is the tag
  write,           // to `offset` in the region of `key`
  read,            // of `size` bytes from there; it has no payload
  response,        // to the oldest frame that `needs_response`, with the data if that was a read
};

struct FrameHeader {
  Opcode opcode;
  std::uint16_t needs_response = false;
  std::uint32_t size = 0;
  std::uint64_t key = 0;
  std::uint64_t offset = 0;

  Bytes get_payload_bytes() const { return opcode == Opcode::read ? 0 : size; }
};

}  // namespace dunlin::fabric::tcp
