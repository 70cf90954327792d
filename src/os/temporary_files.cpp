#include "os/temporary_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace dunlin::os {

bool TemporaryFiles::add(const std::string& path) {
  struct stat file{};
  return lstat(path.c_str(), &file) == 0 &&
         std::exchange(inodes_[path], file.st_ino) != file.st_ino;
}

void TemporaryFiles::remove_all() {
  for (const auto& [path, inode] : std::exchange(inodes_, {})) {
    struct stat file{};
    if (lstat(path.c_str(), &file) == 0 && file.st_ino == inode) unlink(path.c_str());
  }
}

}  // namespace dunlin::os
