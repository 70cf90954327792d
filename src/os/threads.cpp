#include "os/threads.hpp"

#include "os/text_file.hpp"

namespace dunlin::os {

int count_threads() {
  const std::string status = read_text_file("/proc/self/status").value_or("");
  const std::size_t offset = status.find("\nThreads:");
  if (offset == std::string::npos) return 0;
  return parse_int(split_text(status.substr(offset), "\n\t ").at(1)).value_or(0);
}

}  // namespace dunlin::os
