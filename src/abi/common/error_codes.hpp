// Error classes, codes and strings. A returned code has its class in the low 7 bits, as in MPICH,
// and in the upper bits a sequence number that identifies the full message.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace dunlin::abi {

struct ErrorClassInfo {
  ErrorClass core;
  int value;
  const char* name;
  const char* text;
};

std::span<const ErrorClassInfo> get_error_classes();
const ErrorClassInfo& get_error_class_info(ErrorClass error_class);

// The code that the current call returns for `error`.
int make_error_code(const Error& error);

int get_error_class(int code);
std::string get_error_string(int code);

// Returns "rank 3, MPI_Put", or only the function name before initialization.
std::string describe_call();

// User-defined classes and codes, which are greater than MPI_ERR_LASTCODE.
int add_error_class();
int add_error_code(int error_class);
void add_error_string(int code, std::string_view text);
void remove_error_class(int error_class);
void remove_error_code(int code);
void remove_error_string(int code);
// MPI_LASTUSEDCODE, at an address that stays valid.
const int* get_last_used_class_address();

}  // namespace dunlin::abi
