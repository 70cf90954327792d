// Splitting of operations that span several regions, or that RDMA needs in contiguous fragments.
#pragma once

#include "rma/path/rma_operation.hpp"

namespace dunlin::rma {

// Throws unless every target byte of `operation` is in an attached region.
void check_fragment_ranges(Target& target, const RmaOperation& operation);

// Issues an operation as contiguous fragments. Its range has been checked.
void split_operation(Target& target, const RmaOperation& operation);

}  // namespace dunlin::rma
