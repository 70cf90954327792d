#pragma once

#include "base/types.hpp"

namespace dunlin::rma {

// Zero-initialized private memory. If it is larger than a page, a page becomes resident only when
// it is first written.
class ZeroedMemory {
 public:
  // Fails with no_mem.
  explicit ZeroedMemory(Bytes size);
  ZeroedMemory(const ZeroedMemory&) = delete;
  ZeroedMemory& operator=(const ZeroedMemory&) = delete;
  ~ZeroedMemory();

  void* get() const { return start_; }

 private:
  bool is_mapping() const;

  void* start_ = nullptr;
  Bytes size_;
};

}  // namespace dunlin::rma
