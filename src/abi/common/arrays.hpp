// Array arguments. A negative `length` is treated as 0; the length parameter's own check reports
// it.
#pragma once

#include <vector>

#include "abi/common/handles.hpp"
#include "abi/common/scalars.hpp"

namespace dunlin::abi {

template <class T>
std::span<T> convert_array(T* values, const char* name, Count length) {
  if (length <= 0) return {values, 0};
  check_not_null(values, name);
  return {values, static_cast<std::size_t>(length)};
}

inline std::span<Count> convert_counts(MPI_Count* values, const char* name, Count length) {
  return convert_array(reinterpret_cast<Count*>(values), name, length);
}

template <class Int>
std::optional<std::span<Int>> convert_weights(Int* values, const char* name, Count length) {
  if (values == MPI_UNWEIGHTED) return std::nullopt;
  return convert_array(values == MPI_WEIGHTS_EMPTY ? nullptr : values, name, length);
}

template <class Core, std::size_t n>
std::vector<Core> convert_enumerators(const NamedConstant<Core> (&members)[n], const int* values,
                                      const char* name, Count length, ErrorClass error_class) {
  std::vector<Core> result;
  for (const int value : convert_array(values, name, length)) {
    result.push_back(enumerator_to_core(members, value, name, error_class));
  }
  return result;
}

std::vector<Rank> convert_ranks(const int* values, const char* name, Count length);
void store_ranks(int* destination, std::span<const Rank> ranks);

// MPI_DISTRIBUTE_DFLT_DARG becomes `undefined`.
std::vector<int> convert_distribution_arguments(const int* values, const char* name, Count length);

std::vector<const Datatype*> convert_datatypes(const MPI_Datatype* handles, const char* name,
                                               Count length);
void store_datatypes(MPI_Datatype* destination, std::span<const Ref<const Datatype>> types);

}  // namespace dunlin::abi
