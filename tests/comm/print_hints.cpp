// Copies docs/hints.md from stdin to stdout, and regenerates its tables.
#include <algorithm>
#include <array>
#include <iostream>

#include "comm/hints.hpp"

namespace {

using dunlin::Hint;

std::string format_values(const Hint& hint) {
  std::string choices = "`";
  for (const char c : hint.choices) choices += c == '|' ? "`, `" : std::string(1, c);
  choices += "`";
  const std::array<std::string, 5> by_type = {"`true`, `false`", "a number", choices,
                                              "`none`, or a list of " + choices, "text"};
  return by_type[static_cast<int>(hint.type)];
}

void print_row(const Hint& hint) {
  constexpr std::array agreements = {"local", "equal", "unanimous"};
  constexpr std::array changes = {"any time", "at creation", "never"};
  const std::string default_value(hint.default_value);
  std::cout << "| `" << hint.key << "` | " << format_values(hint) << " | "
            << (default_value.empty() ? "" : "`" + default_value + "`") << " | "
            << agreements[static_cast<int>(hint.agreement)] << " | "
            << changes[static_cast<int>(hint.mutability)] << " | " << hint.description << " |\n";
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line) && line != "## Communicators";) {
    std::cout << line << '\n';
  }
  constexpr std::array titles = {"Communicators", "Windows", "Files", "Sessions"};
  for (std::size_t target = 0; target < titles.size(); ++target) {
    std::cout << (target > 0 ? "\n" : "") << "## " << titles[target] << "\n\n"
              << "| key | values | default | agreement | set | meaning |\n"
              << "|---|---|---|---|---|---|\n";
    for (const Hint& hint : dunlin::get_all_hints()) {
      if (hint.target == static_cast<Hint::Target>(target)) print_row(hint);
    }
  }
}
