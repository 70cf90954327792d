#pragma once

#include "io/storage.hpp"
#include "io/view.hpp"

namespace dunlin::io {

// One process's part of a read or write: `data`, already in the file's representation, and the
// position in the view where it belongs.
struct LocalAccess {
  const Storage& storage;
  const View& view;
  Direction direction;
  Bytes position;
  Buffer data;
  bool is_atomic;
};

// Performs the access without communication. Returns the number of bytes transferred.
Bytes transfer_independently(const LocalAccess& local_access);

}  // namespace dunlin::io
