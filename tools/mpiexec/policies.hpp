// The values of --map-by, --rank-by, --bind-to and --output: colon- or comma-separated lists.
#pragma once

#include <string>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

void parse_mapping_policy(const std::string& value, Options& options);
void parse_ranking_policy(const std::string& value, Options& options);
void parse_binding_policy(const std::string& value, Options& options);
void parse_output_policy(const std::string& value, OutputOptions& options);

// Open MPI 4's layout: DIRECTORY/1/rank.N/stdout. `value` may end in ":nocopy".
void set_output_directory(std::string value, OutputOptions& options);

}  // namespace dunlin::mpiexec
