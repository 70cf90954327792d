// Out-of-line conversions between an ABI and the core, and their error paths.
#include <algorithm>

#include "abi/common/entry.hpp"
#include "base/checked_arithmetic.hpp"

namespace dunlin::abi {

void throw_invalid_handle(const HandleDescription& description, std::uintptr_t value, bool is_null,
                          const char* name) {
  auto [error_class, noun] = description;
  if (error_class != ErrorClass::info && error_class != ErrorClass::errhandler) check_initialized();
  // That class is new in MPI-4.1.
  if (MPI_VERSION < 4 && error_class == ErrorClass::errhandler) error_class = ErrorClass::arg;
  if (is_null) fail(error_class, "{} is the null {}", name, noun);
  const bool is_world = value == get_handle_value(MPI_COMM_WORLD);
  if (error_class == ErrorClass::comm && (is_world || value == get_handle_value(MPI_COMM_SELF))) {
    fail(error_class, "{} exists only between MPI_Init and MPI_Finalize",
         is_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
  }
  fail(error_class, "{} is {:#x}, which is not a valid {} handle, or was freed", name, value, noun);
}

void throw_null_pointer(const char* name) { fail(ErrorClass::arg, "{} is a null pointer", name); }

void throw_negative_value(Count value, const char* name, ErrorClass error_class) {
  fail(error_class, "{} is {}; expected 0 or more", name, value);
}

void throw_invalid_rank(int value, const char* name, int size, const char* special_values,
                        ErrorClass error_class) {
  fail(error_class, "{} is {}; expected a rank from 0 to {}{}", name, value, size - 1,
       special_values);
}

int store_string(char* destination, Count capacity, std::string_view text) {
  const std::size_t length = text.copy(destination, static_cast<std::size_t>(capacity - 1));
  destination[length] = '\0';
  return static_cast<int>(length);
}

void store_string_and_length(char* destination, int* length, std::string_view text) {
  if (destination && *length > 0) store_string(destination, *length, text);
  *length = static_cast<int>(text.size()) + 1;
}

void store_tool_string(char* destination, int* length, std::string_view text) {
  if (length) store_string_and_length(destination, length, text);
}

std::vector<Rank> convert_ranks(const int* values, const char* name, Count length) {
  std::vector<Rank> result;
  for (const int value : convert_array(values, name, length)) {
    result.push_back(convert_rank(value, name));
  }
  return result;
}

void store_ranks(int* destination, std::span<const Rank> ranks) {
  std::ranges::transform(ranks, destination, Abi::rank_from_core);
}

std::vector<int> convert_distribution_arguments(const int* values, const char* name, Count length) {
  std::vector<int> result;
  for (const int value : convert_array(values, name, length)) {
    result.push_back(value == MPI_DISTRIBUTE_DFLT_DARG ? undefined : value);
  }
  return result;
}

std::vector<const Datatype*> convert_datatypes(const MPI_Datatype* handles, const char* name,
                                               Count length) {
  std::vector<const Datatype*> result;
  for (const MPI_Datatype handle : convert_array(handles, name, length)) {
    result.push_back(&get_object<Datatype>(handle, name));
  }
  return result;
}

void store_datatypes(MPI_Datatype* destination, std::span<const Ref<const Datatype>> types) {
  for (const auto& type : types) *destination++ = create_handle(type.get());
}

api::TypedBlocksArgument make_typed_blocks_argument(const void* base, const char* name,
                                                    api::CountArray counts,
                                                    api::CountArray displacements,
                                                    const MPI_Datatype* types) {
  const auto find_datatype_at = [](const void* handles, int i) -> const Datatype* {
    return find_object<Datatype>(static_cast<const MPI_Datatype*>(handles)[i]);
  };
  return {{base, base == MPI_IN_PLACE, 0, nullptr, name},
          counts,
          displacements,
          types,
          find_datatype_at};
}

api::PartitionedBuffer convert_partitioned_buffer(const void* base, const char* name,
                                                  int partition_count, Count count,
                                                  MPI_Datatype type) {
  check_not_negative(partition_count, "partitions", ErrorClass::arg);
  check_not_negative(count, "count", ErrorClass::count);
  const Count total_count =
      checked_multiply(partition_count, count, "partitions * count", ErrorClass::count);
  return {convert_buffer(base, name, total_count, type), partition_count};
}

AttachedBuffer convert_attached_buffer(void* base, Count size) {
  if (base == MPI_BUFFER_AUTOMATIC) return std::nullopt;
  check_not_negative(size, "size", ErrorClass::arg);
  if (!base && size > 0) fail(ErrorClass::buffer, "buffer is null, but size is {}", size);
  return std::span(static_cast<std::byte*>(base), static_cast<std::size_t>(size));
}

}  // namespace dunlin::abi
