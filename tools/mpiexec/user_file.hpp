// Files that users write by hand: hostfiles, rank files and files of programs.
#pragma once

#include <string>
#include <string_view>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

// `source` names the file in error messages, as in "the hostfile x".
std::string read_user_file(const std::string& path, std::string_view source);

// Splits `text` at LF, CRLF or CR, without a byte order mark. Element i is line i + 1.
ArgumentList split_user_lines(std::string_view text, std::string_view source);

// The command line for the file of -configfile or --app, which has one program on each line. Words
// are quoted as in a shell, and nothing is expanded.
ArgumentList parse_program_file(std::string_view text, std::string_view source);

}  // namespace dunlin::mpiexec
