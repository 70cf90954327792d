#pragma once

#include "comm/comm.hpp"
#include "datatype/op.hpp"

namespace dunlin {
class Win;
}

namespace dunlin::io {

// A file's shared pointer: one word in a window on rank 0. It needs neither a hidden file nor the
// file system's locks.
class SharedPointer {
 public:
  // Collective. Only rank 0's `start` is used.
  SharedPointer(Comm& comm, Count start);
  ~SharedPointer();
  // Collective.
  void free();

  // Returns the previous value.
  Count fetch_add(Count etype_count);
  void set(Count position);

 private:
  Count fetch_and_update(Count operand, OpId op);

  Ref<Win> window_;
};

}  // namespace dunlin::io
