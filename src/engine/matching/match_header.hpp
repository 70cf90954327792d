// How the first packet of a message identifies it, under every protocol.
#pragma once

#include <cstdint>

#include "engine/envelope.hpp"

namespace dunlin::packet {

// The index of a request in the process that created it; 0 is none.
using RequestId = std::uint32_t;
// A message's position in its connection, from 1. Both ends count, so no message carries it.
using SequenceNumber = std::uint64_t;

struct MatchHeader {
  Context context;
  Rank source;
  Tag tag;
};

constexpr MatchHeader make_match_header(const Envelope& envelope) {
  return {envelope.context, envelope.source, envelope.tag};
}

}  // namespace dunlin::packet
