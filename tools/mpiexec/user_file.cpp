#include "mpiexec/user_file.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

// Appends the words of `line` to `words`. Returns the quote character that is not closed, or 0.
char split_quoted_words(std::string_view line, ArgumentList& words) {
  char quote = 0;
  bool is_in_word = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char character = line[i];
    if (!quote && (character == ' ' || character == '\t')) {
      is_in_word = false;
      continue;
    }
    if (!is_in_word && character == '#') break;
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (character == '\\' && quote != '\'' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (quote ? character == quote : character == '"' || character == '\'') {
      quote = quote ? '\0' : character;
    } else {
      words.back() += character;
    }
  }
  return quote;
}

}  // namespace

std::string read_user_file(const std::string& path, std::string_view source) {
  std::optional<std::string> text = os::read_text_file(path);
  if (!text) fail_with_errno(ErrorClass::arg, format_text("cannot read {}", source));
  return std::move(*text);
}

ArgumentList split_user_lines(std::string_view text, std::string_view source) {
  if (text.contains('\0')) {
    fail(ErrorClass::arg, "{} is binary or UTF-16; save it as plain UTF-8 text", source);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  ArgumentList lines;
  while (!text.empty()) {
    text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  }
  return lines;
}

ArgumentList parse_program_file(std::string_view text, std::string_view source) {
  ArgumentList arguments;
  ArgumentList lines = split_user_lines(text, source);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    std::string& line = lines[index];
    line.erase(line.find_last_not_of(" \t") + 1);
    const bool is_continued = line.ends_with('\\');
    if (is_continued) line.pop_back();
    if (const char quote = split_quoted_words(line, arguments)) {
      fail(ErrorClass::arg, "{}, line {}: expected a closing {}", source, index + 1, quote);
    }
    if (!is_continued && !arguments.empty() && arguments.back() != ":") arguments.emplace_back(":");
  }
  if (arguments.empty()) fail(ErrorClass::arg, "{} names no program", source);
  if (arguments.back() == ":") arguments.pop_back();
  return arguments;
}

}  // namespace dunlin::mpiexec
