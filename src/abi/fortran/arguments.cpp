#include "abi/fortran/arguments.hpp"

#include <algorithm>
#include <string_view>

namespace dunlin::fortran {
namespace {

constexpr char fill_character = '\377';
constexpr std::size_t max_output_bytes = 8192;  // of any string that a call stores

Characters get_string_at(Characters first, std::size_t index) {
  return {first.data() + index * first.size(), first.size()};
}

}  // namespace

void make_indices_one_based(int* indices, int count) {
  for (int i = 0; i < count; ++i) {
    if (indices[i] != MPI_UNDEFINED) ++indices[i];
  }
}

std::vector<MPI_Aint> widen_to_aint(const int* values, int count) {
  return {values, values + std::max(count, 0)};
}

DetachedBufferAdapter::~DetachedBufferAdapter() {
  if (!destination_) return;
  const bool is_automatic = address_ == MPI_BUFFER_AUTOMATIC;
  *destination_ = is_automatic ? get_automatic_buffer_address() : address_;
}

std::string trim_trailing_blanks(Characters text) {
  const std::string_view view(text.data(), text.size());
  return std::string(view.substr(0, view.find_last_not_of(' ') + 1));
}

std::string trim_blanks(Characters text) {
  std::string result = trim_trailing_blanks(text);
  return result.erase(0, result.find_first_not_of(' '));
}

OutputString::OutputString(Characters destination)
    : destination_(destination), buffer_(max_output_bytes, fill_character) {}

OutputString::~OutputString() {
  const std::size_t length = buffer_.find('\0');
  if (length == std::string::npos) return;
  buffer_.resize(length);
  buffer_.resize(destination_.size(), ' ');
  buffer_.copy(destination_.data(), destination_.size());
}

bool is_root(int root, int comm) {
  const auto handle = convert_handle<MPI_Comm>(comm);
  int rank = MPI_UNDEFINED;
  return handle != MPI_COMM_NULL && PMPI_Comm_rank(handle, &rank) == MPI_SUCCESS && rank == root;
}

void StringArray::add_list(std::vector<std::string> strings) {
  std::vector<char*>& pointers = pointers_.emplace_back();
  for (std::string& argument : strings_.emplace_back(std::move(strings))) {
    pointers.push_back(argument.data());
  }
  pointers.push_back(nullptr);
  lists_.push_back(pointers.data());
}

// Command i's arguments are row i of a column-major array.
StringArray StringArray::from_argvs(Characters first, int count, bool at_root) {
  StringArray result;
  if (!at_root || is_argv_null(first.data())) return result;
  for (int command = 0; command < count; ++command) {
    std::vector<std::string> strings;
    for (std::size_t index = command;; index += count) {
      std::string argument = trim_blanks(get_string_at(first, index));
      if (argument.empty()) break;
      strings.push_back(std::move(argument));
    }
    result.add_list(std::move(strings));
  }
  return result;
}

StringArray StringArray::from_commands(Characters first, int count, bool at_root) {
  std::vector<std::string> strings;
  for (int index = 0; at_root && index < count; ++index) {
    strings.push_back(trim_blanks(get_string_at(first, index)));
  }
  StringArray result;
  result.add_list(std::move(strings));
  return result;
}

}  // namespace dunlin::fortran
