// The buffers of a collective whose blocks have equal sizes, as one input and one output.
#pragma once

#include <optional>

#include "coll/arguments.hpp"
#include "coll/call.hpp"

namespace dunlin::coll::on_device {

// Each is empty on a rank that ignores it.
struct Operands {
  ConstBuffer input;
  Buffer output;
};

// Returns nothing for other collectives, and if this rank's own block has another size.
std::optional<Operands> get_operands(const CollectiveCall& call, const Arguments& arguments);

bool has_device_buffer(const Arguments& arguments);

}  // namespace dunlin::coll::on_device
