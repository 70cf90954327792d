#pragma once

namespace dunlin {

const char* get_version();

}  // namespace dunlin
