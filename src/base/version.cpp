#include "base/version.hpp"

namespace dunlin {

const char* get_version() { return DUNLIN_VERSION; }

}  // namespace dunlin
