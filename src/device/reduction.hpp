// Reductions on a device.
#pragma once

#include <optional>

#include "datatype/op.hpp"
#include "device/kernels/arguments.hpp"

namespace dunlin::device {

// The arguments without operands. Empty if only the host can do the reduction: for a user-defined
// operation, and for floating-point types that are wider than double.
std::optional<ReduceArguments> make_reduce_arguments(const Reduction& reduction);

// MPI_Reduce_local, where one or both buffers are on a device.
void reduce_local(const Reduction& reduction, const ConstBuffer& in, const Buffer& inout);

}  // namespace dunlin::device
