// The kernels of the predefined operations. A lookup returns null if it has no kernel for its
// input.
#pragma once

#include "datatype/named_types.hpp"
#include "datatype/op.hpp"

namespace dunlin {

using KernelLookup = Kernel (*)(OpId op, ScalarType scalar_type);

// One lookup for each instruction set that this CPU supports, widest first.
std::span<const KernelLookup> get_vector_kernel_lookups();

// Scalar loops, which serve the other cases: 16-bit and 128-bit numbers, complex products, pairs.
Kernel find_scalar_kernel(OpId op, const NamedType& type);

}  // namespace dunlin
