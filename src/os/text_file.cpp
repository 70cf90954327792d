#include "os/text_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>

namespace dunlin::os {

std::optional<std::string> read_text_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  std::string text;
  std::array<char, 4096> buffer;
  ssize_t length = 0;
  while ((length = read(file, buffer.data(), buffer.size())) > 0) {
    text.append(buffer.data(), length);
  }
  close(file);
  if (length < 0) return std::nullopt;
  return text;
}

std::vector<std::string> split_text(std::string_view text, std::string_view separators) {
  std::vector<std::string> fields;
  for (std::size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, start);
    fields.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return fields;
}

std::vector<char*> to_c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) {
    pointers[i] = const_cast<char*>(strings[i].c_str());
  }
  return pointers;
}

std::optional<int> parse_int(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace dunlin::os
