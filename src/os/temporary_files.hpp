#pragma once

#include <sys/types.h>

#include <map>
#include <string>

namespace dunlin::os {

// Files to remove later, unless their paths refer to other inodes by then.
class TemporaryFiles {
 public:
  // Returns false if the file is in the set already, or does not exist.
  bool add(const std::string& path);
  void remove_all();

 private:
  std::map<std::string, ino_t> inodes_;  // by path
};

}  // namespace dunlin::os
