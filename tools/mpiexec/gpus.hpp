// --gpus-per-proc
#pragma once

#include <span>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

constexpr const char* visible_gpus_variable = "CUDA_VISIBLE_DEVICES";

// The value of that variable for each rank. It selects among the GPUs that are visible to mpiexec.
ArgumentList assign_gpus(std::span<const topo::CpuSet> rank_cpus, int gpus_per_rank);

}  // namespace dunlin::mpiexec
