#include "api/memory.hpp"

#include <bit>

#include "base/error.hpp"
#include "engine/runtime.hpp"
#include "os/text_file.hpp"

namespace dunlin::api {

void* allocate_memory(Aint size, const Info* info) {
  if (size < 0) fail(ErrorClass::arg, "size is {}; expected 0 or more", size);
  const auto hint = get_info_value(info, "mpi_minimum_memory_alignment");
  const Bytes alignment = hint ? os::parse_int(*hint).value_or(0) : false_sharing_size;
  if (!std::has_single_bit(alignment)) {
    fail(ErrorClass::info_value, "mpi_minimum_memory_alignment is \"{}\"; expected a power of two",
         *hint);
  }
  return get_runtime().get_user_heap().allocate(size, alignment);
}

void free_memory(void* base) {
  if (base && !get_runtime().get_user_heap().free(base)) {
    fail(ErrorClass::base, "base is {}, which MPI_Alloc_mem did not return or is freed already",
         static_cast<const void*>(base));
  }
}

}  // namespace dunlin::api
