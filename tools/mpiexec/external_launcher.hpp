// Multi-host jobs, which Hydra, PRRTE or Slurm's srun starts. That launcher starts each rank as
// `mpiexec --as-rank SETUP PROGRAM...`, so that binding, output files and the rank's variables work
// alike under all three.
#pragma once

#include "mpiexec/hosts.hpp"

namespace dunlin::mpiexec {

constexpr const char* rank_option = "--as-rank";

// Executes the launcher with equivalent arguments.
[[noreturn]] void exec_external_launcher(Options options, const HostMap& map);

// rank_setup.cpp
std::string encode_rank_setup(const Options& options, const HostMap& map);
bool has_binding_options(const Options& options);
[[noreturn]] void exec_rank(const std::string& setup, const ArgumentList& command);

}  // namespace dunlin::mpiexec
