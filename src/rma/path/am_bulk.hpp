// The data of a large put or get, which travels as a point-to-point message.
#pragma once

#include "rma/packet.hpp"

namespace dunlin::rma {

// Send and receive the data of a bulk operation. `callback` runs under the VCI lock on completion.
using BulkCallback = void (*)(Target& target, transport::Completion* completion);

void send_bulk(Target& to, const Header& header, const ConstBuffer& data, BulkCallback callback,
               transport::Completion* completion = nullptr);

void receive_bulk(Target& from, const Header& header, const Buffer& destination,
                  BulkCallback callback, transport::Completion* completion = nullptr);

}  // namespace dunlin::rma
