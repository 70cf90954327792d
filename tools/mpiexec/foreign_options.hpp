// The options of Open MPI's, MPICH's and Intel MPI's launchers that have no entry in --help.
#pragma once

#include <string_view>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

struct ForeignOption {
  enum class Action { translate, ignore, reject };

  std::string_view names;  // without dashes, separated by blanks
  int value_count;
  Action action;
  // For `translate`, one of mpiexec's options and its value, in which {} is the first value.
  std::string_view option{};
  std::string_view value{};
};

const ForeignOption* find_foreign_option(std::string_view name);

// The equivalent of `option` with `values`, or nothing if it only tunes another library.
ArgumentList translate_foreign_option(const ForeignOption& option, const ArgumentList& values);

}  // namespace dunlin::mpiexec
