// ABI-independent argument types and their checks.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "base/error.hpp"
#include "base/pool.hpp"
#include "base/types.hpp"
#include "datatype/buffer.hpp"
#include "device/detection.hpp"
#include "engine/request/status.hpp"

namespace dunlin {
class Info;
class Request;
}  // namespace dunlin

namespace dunlin::api {

// Which of a collective's three forms was called.
struct Blocking {};
struct Nonblocking {
  Request*& request;
};
struct Persistent {
  const Info* info;
  Request*& request;
};

// The slow path of `check_buffer`: throws if the buffer is invalid.
[[gnu::cold]] void diagnose_buffer(const void* base, Count count, const Datatype* type,
                                   const char* name);

// Every user buffer is classified once, and the layers below read its `memory_kind`. An empty
// buffer is in host memory.
MemoryKind classify_buffer(const void* base, Count count, const Datatype& type);

// `type` is null if its handle is invalid.
inline Buffer check_buffer(const void* base, Count count, const Datatype* type, const char* name) {
  Count bytes = 0;
  if (!type || count < 0 || !base || !type->is_committed() ||
      __builtin_mul_overflow(count, type->size(), &bytes)) [[unlikely]] {
    // Programs written for MPICH pass MPI_DATATYPE_NULL with a count of 0.
    if (!type && count == 0) return {};
    diagnose_buffer(base, count, type, name);
  }
  return {static_cast<std::byte*>(const_cast<void*>(base)), count, type,
          device::is_driver_loaded ? classify_buffer(base, count, *type) : MemoryKind::host};
}

[[noreturn, gnu::cold]] void throw_invalid_in_place(const char* name);

// A collective's buffer, not yet checked: this rank may have to ignore it.
struct BufferArgument {
  const void* base;
  bool in_place;
  Count count;
  const Datatype* type;  // null if the handle is invalid
  const char* name;

  Buffer check() const { return check(count); }
  // Uses `element_count` instead of `count`. MPI_IN_PLACE is an error.
  Buffer check(Count element_count) const {
    if (in_place) throw_invalid_in_place(name);
    return check_buffer(base, element_count, type, name);
  }
};

// The program's array of counts or displacements, of either width.
class CountArray {
 public:
  template <class T>
  CountArray(const T* values, const char* name)
      : values_(values), is_wide_(sizeof(T) == sizeof(Count)), name_(name) {}

  // The first `n` values. Counts must not be negative.
  std::vector<Count> get_counts(Count n) const;
  std::vector<Count> get_displacements(Count n) const;
  // The value at `index` of an array of `n`.
  Count get_count(Count index, Count n) const;
  Count get_displacement(Count index, Count n) const;

 private:
  const void* values_;
  bool is_wide_;
  const char* name_;
};

// The buffers of the v and w collectives. `check` gives the `n` blocks, each at its own base.
struct BlocksArgument {
  BufferArgument buffer;  // its count is 0
  CountArray counts;
  CountArray displacements;  // in extents

  PooledVector<Buffer> check(int n) const;
};

struct TypedBlocksArgument {
  BufferArgument buffer;  // its count is 0, and its type null
  CountArray counts;
  CountArray displacements;  // in bytes
  const void* handles;
  const Datatype* (*find_datatype_at)(const void* handles, int i);

  PooledVector<Buffer> check(int n) const;
};

struct Operands {
  BufferArgument send;
  BufferArgument receive;
};

struct ScatteredOperands {
  BufferArgument send;  // the counts of both are 0
  BufferArgument receive;
  CountArray counts;
};

struct PartitionedBuffer {
  Buffer buffer;  // all partitions
  int partitions;
};

// The `outcount` and `array_of_indices` outputs of MPI_Waitsome and MPI_Testsome.
struct Indices {
  int& count;
  std::span<int> values;
};

// A generalized request's callbacks. Each throws an Error if the program's function fails.
struct GrequestFunctions {
  std::function<void(Status&)> query;
  std::function<void()> free;
  std::function<void(bool complete)> cancel;
};

}  // namespace dunlin::api
