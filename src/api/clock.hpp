// MPI_Wtime and MPI_Wtick, in seconds.
#pragma once

#include "os/clock.hpp"

namespace dunlin::api {

inline double get_wall_time() { return static_cast<double>(os::get_monotonic_time()) / os::second; }

inline double get_wall_tick() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  return static_cast<double>(resolution.tv_sec * os::second + resolution.tv_nsec) / os::second;
}

}  // namespace dunlin::api
