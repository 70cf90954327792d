#pragma once

#include <sys/uio.h>

#include <mutex>
#include <span>
#include <string>

#include "base/types.hpp"
#include "datatype/blocks.hpp"
#include "io/file_domains.hpp"
#include "os/fd.hpp"

namespace dunlin::io {

enum class Direction { read, write };

// One process's descriptor of a file. Failures have the standard's class, and name the file.
class Storage {
 public:
  // Whether other processes may access the file while it is open.
  enum class Sharing { shared, exclusive };

  // `flags` and `permissions` are those of open(2). `striping` applies only if the call creates the
  // file, on Lustre.
  void open(std::string path, int flags, int permissions, Sharing sharing, Striping striping = {});
  void close();
  static void remove(const std::string& path);
  // Deletes this file, unless it is already deleted.
  void remove() const;

  const std::string& get_path() const { return path_; }
  // Whether this machine's page cache is the only one that holds the file.
  bool is_local() const { return is_local_; }
  FileLayout query_layout() const;

  Aint get_size() const;
  void resize(Aint size) const;
  void allocate(Aint size) const;
  void sync() const;
  // Makes what other hosts have written and synchronized visible to later reads.
  void invalidate_cache() const;

  // Transfers bytes starting at `offset`, resuming after short transfers, and returns their number.
  // Only a read that reaches the end of the file returns fewer than requested. Modifies `iovecs`.
  Bytes transfer(Direction direction, Aint offset, std::span<iovec> iovecs) const;
  Bytes transfer(Direction direction, Aint offset, std::span<std::byte> bytes) const;
  // Writes `packed` to `blocks`, and no byte between them.
  void write_scattered(std::span<const Block> blocks, std::byte* packed) const;

  // A byte-range lock against other threads and processes. A size of 0 extends to the end of file.
  class Lock {
   public:
    Lock(const Storage& storage, Direction direction, Block range);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    int set_range_lock(short type) const;

    std::scoped_lock<std::mutex> thread_lock_;
    int fd_;
    Block range_;
  };

 private:
  void revalidate_attributes() const;
  bool try_write_through_mapping(std::span<const Block> blocks, std::byte* packed) const;

  os::Fd fd_;
  std::string path_;
  std::string absolute_path_;  // the program may change its working directory before `remove`
  bool is_regular_ = false;
  bool is_local_ = false;
  mutable std::mutex range_lock_mutex_;
};

}  // namespace dunlin::io
