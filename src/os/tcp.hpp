// TCP connections to launchers and other jobs. MPI messages use transport/fabric.
#pragma once

#include <string>

#include "os/fd.hpp"

namespace dunlin::os {

// Tries each address of `host` with a 3 s timeout. Returns an empty Fd, with errno set, if all
// fail.
Fd connect_tcp(const std::string& host, const std::string& port);

std::string get_host_name();

}  // namespace dunlin::os
