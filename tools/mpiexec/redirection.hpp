// Makes programs that were built against another MPI library load Dunlin's.
#pragma once

#include <string>
#include <vector>

namespace dunlin::mpiexec {

// Adds the loader's audit module (tools/redirect) to `environment`, unless `command`, whose program
// is at `path`, is sure to load Dunlin without it.
void add_redirect_module(const std::string& path, const std::vector<std::string>& command,
                         std::vector<std::string>& environment);

// Adds the module to the NAME=VALUE `environment` unconditionally.
void add_audit_variables(std::vector<std::string>& environment);

}  // namespace dunlin::mpiexec
