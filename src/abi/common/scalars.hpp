// Converts numbers, ranks, tags, enumerations and strings between an ABI and the core.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "abi/common/traits.hpp"
#include "base/error.hpp"
#include "base/types.hpp"

namespace dunlin::abi {

[[noreturn, gnu::cold]] void throw_null_pointer(const char* name);
[[noreturn, gnu::cold]] void throw_negative_value(Count value, const char* name,
                                                  ErrorClass error_class);
[[noreturn, gnu::cold]] void throw_invalid_rank(int value, const char* name, int size,
                                                const char* special_values, ErrorClass error_class);

template <class T>
void check_not_null(T* pointer, const char* name) {
  if (!pointer) throw_null_pointer(name);
}

template <class T>
T check_not_negative(T value, const char* name, ErrorClass error_class) {
  if (value < 0) throw_negative_value(value, name, error_class);
  return value;
}

template <class T>
void store_count(T* destination, Count value) {
  *destination = std::in_range<T>(value) ? static_cast<T>(value) : MPI_UNDEFINED;
}

inline Rank convert_rank(int value, const char* name) {
  if (value >= 0) [[likely]] {
    return value;
  }
  if (value != MPI_PROC_NULL) throw_negative_value(value, name, ErrorClass::rank);
  return proc_null;
}

inline bool is_rank_in_range(int rank, int size) {
  return __builtin_expect(static_cast<unsigned>(rank) < static_cast<unsigned>(size), 1);
}

inline Rank convert_destination(int value, const char* name, int size) {
  if (is_rank_in_range(value, size)) return value;
  if (value != MPI_PROC_NULL) {
    throw_invalid_rank(value, name, size, " or MPI_PROC_NULL", ErrorClass::rank);
  }
  return proc_null;
}

inline Rank convert_source(int value, const char* name, int size) {
  if (is_rank_in_range(value, size)) return value;
  if (value != MPI_ANY_SOURCE && value != MPI_PROC_NULL) {
    throw_invalid_rank(value, name, size, ", MPI_ANY_SOURCE or MPI_PROC_NULL", ErrorClass::rank);
  }
  return Abi::rank_to_core(value);
}

inline Rank convert_root(int value, const char* name, int size, bool is_intercomm) {
  if (is_rank_in_range(value, size)) return value;
  if (!is_intercomm || (value != MPI_ROOT && value != MPI_PROC_NULL)) {
    throw_invalid_rank(value, name, size, is_intercomm ? ", MPI_ROOT or MPI_PROC_NULL" : "",
                       ErrorClass::root);
  }
  return Abi::rank_to_core(value);
}

inline Tag convert_receive_tag(int value, const char* name) {
  return value == MPI_ANY_TAG ? any_tag : check_not_negative(value, name, ErrorClass::tag);
}

inline std::optional<Count> convert_displacement(MPI_Offset value) {
  return value == MPI_DISPLACEMENT_CURRENT ? std::nullopt : std::optional<Count>(value);
}

// One member of an enumeration, or one bit of a set.
template <class Core>
struct NamedConstant {
  int constant;
  Core core;
  const char* name;
};

template <class Core, std::size_t n>
[[noreturn, gnu::cold]] void throw_invalid_constant(const NamedConstant<Core> (&members)[n],
                                                    int value, const char* name,
                                                    const char* quantifier,
                                                    ErrorClass error_class) {
  std::string names;
  for (const auto& member : members) names.append(names.empty() ? "" : ", ").append(member.name);
  fail(error_class, "{} is {}; expected {} of {}", name, value, quantifier,
       std::string_view(names));
}

template <class Core, std::size_t n>
Core enumerator_to_core(const NamedConstant<Core> (&members)[n], int value, const char* name,
                        ErrorClass error_class) {
  for (const auto& member : members) {
    if (member.constant == value) return member.core;
  }
  throw_invalid_constant(members, value, name, "one", error_class);
}

template <class Core, std::size_t n>
int enumerator_from_core(const NamedConstant<Core> (&members)[n], Core core) {
  for (const auto& member : members) {
    if (member.core == core) return member.constant;
  }
  return MPI_UNDEFINED;
}

template <class Core, std::size_t n>
Core bits_to_core(const NamedConstant<Core> (&members)[n], int value, const char* name,
                  ErrorClass error_class) {
  unsigned core = 0;
  int unknown_bits = value;
  for (const auto& member : members) {
    if (!unknown_bits) break;
    if (value & member.constant) core |= static_cast<unsigned>(member.core);
    unknown_bits &= ~member.constant;
  }
  if (unknown_bits) throw_invalid_constant(members, value, name, "a combination", error_class);
  return static_cast<Core>(core);
}

template <class Core, std::size_t n>
int bits_from_core(const NamedConstant<Core> (&members)[n], Core core) {
  int value = 0;
  for (const auto& member : members) {
    if (static_cast<unsigned>(core) & static_cast<unsigned>(member.core)) value |= member.constant;
  }
  return value;
}

inline std::string_view trim_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Stores `text`, truncated to `capacity` bytes including the terminator. Returns the stored length.
int store_string(char* destination, Count capacity, std::string_view text);
// `*length` is the capacity on input, and the capacity that `text` requires on output.
void store_string_and_length(char* destination, int* length, std::string_view text);
// The same, but either pointer may be null.
void store_tool_string(char* destination, int* length, std::string_view text);

inline std::span<char* const> convert_command_line(int argc, char** argv) {
  return {argv, argv && argc > 0 ? static_cast<std::size_t>(argc) : 0};
}

}  // namespace dunlin::abi
