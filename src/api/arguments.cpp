#include "api/arguments.hpp"

#include "base/checked_arithmetic.hpp"

namespace dunlin::api {
namespace {

const void* add_displacement(const void* base, Aint bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + bytes);
}

// A null base is a valid MPI_BOTTOM only if `type` or `displacement` holds an absolute address.
Buffer check_block_at(const BufferArgument& buffer, Aint displacement, Count count,
                      const Datatype* type) {
  constexpr Aint min_valid_address = 4096;
  const bool has_address = buffer.base || displacement >= min_valid_address;
  return check_buffer(has_address ? add_displacement(buffer.base, displacement) : nullptr, count,
                      type, buffer.name);
}

}  // namespace

MemoryKind classify_buffer(const void* base, Count count, const Datatype& type) {
  if (count == 0 || type.size() == 0) return MemoryKind::host;
  return device::query_memory_kind(add_displacement(base, type.get_true_lower_bound()));
}

void diagnose_buffer(const void* base, Count count, const Datatype* type, const char* name) {
  if (count < 0) fail(ErrorClass::count, "the count of {} is {}; expected 0 or more", name, count);
  if (!type) fail(ErrorClass::type, "the datatype of {} is null, freed or not a datatype", name);
  if (!type->is_committed()) {
    fail(ErrorClass::type, "the datatype of {} is not committed; call MPI_Type_commit first", name);
  }
  const Count bytes =
      checked_multiply(count, static_cast<Count>(type->size()), name, ErrorClass::count);
  if (!base && bytes > 0 && type->get_true_lower_bound() == 0) {
    fail(ErrorClass::buffer, "{} is null, but its count is {}", name, count);
  }
}

void throw_invalid_in_place(const char* name) {
  fail(ErrorClass::buffer, "{} is MPI_IN_PLACE, which is not allowed here", name);
}

Count CountArray::get_displacement(Count index, Count n) const {
  if (!values_) fail(ErrorClass::arg, "{} is null; expected an array of {}", name_, n);
  if (!is_wide_) return static_cast<const int*>(values_)[index];
  Count value = 0;
  std::memcpy(&value, static_cast<const Count*>(values_) + index, sizeof value);
  return value;
}

Count CountArray::get_count(Count index, Count n) const {
  const Count count = get_displacement(index, n);
  if (count < 0) fail(ErrorClass::count, "{}[{}] is {}; expected 0 or more", name_, index, count);
  return count;
}

std::vector<Count> CountArray::get_displacements(Count n) const {
  std::vector<Count> values(std::max<Count>(n, 0));
  for (Count i = 0; i < n; ++i) values[i] = get_displacement(i, n);
  return values;
}

std::vector<Count> CountArray::get_counts(Count n) const {
  std::vector<Count> values(std::max<Count>(n, 0));
  for (Count i = 0; i < n; ++i) values[i] = get_count(i, n);
  return values;
}

PooledVector<Buffer> BlocksArgument::check(int n) const {
  const Aint extent = buffer.check(0).type->get_extent();
  PooledVector<Buffer> blocks(n);
  for (int i = 0; i < n; ++i) {
    const Count length = counts.get_count(i, n);
    const Count offset = displacements.get_displacement(i, n);
    const Aint bytes = length ? checked_multiply(offset, extent, "a displacement") : 0;
    blocks[i] = check_block_at(buffer, bytes, length, buffer.type);
  }
  return blocks;
}

PooledVector<Buffer> TypedBlocksArgument::check(int n) const {
  if (buffer.in_place) throw_invalid_in_place(buffer.name);
  if (n > 0 && !handles) fail(ErrorClass::arg, "the array of types for {} is null", buffer.name);
  PooledVector<Buffer> blocks(n);
  for (int i = 0; i < n; ++i) {
    const Count length = counts.get_count(i, n);
    const Count offset = displacements.get_displacement(i, n);
    // Programs pass MPI_DATATYPE_NULL for empty blocks.
    if (length > 0) {
      blocks[i] = check_block_at(buffer, offset, length, find_datatype_at(handles, i));
    }
  }
  return blocks;
}

}  // namespace dunlin::api
