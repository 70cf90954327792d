// The general path of every collective: it takes a call number, sets up shared memory when that is
// due, and starts the selected algorithm.
#pragma once

#include "coll/arguments.hpp"
#include "coll/mismatch/signature.hpp"

namespace dunlin::coll {

Task dispatch_collective(Team& team, const Signature& signature, Arguments arguments);

}  // namespace dunlin::coll
