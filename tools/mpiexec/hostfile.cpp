#include <algorithm>
#include <cctype>
#include <cstdint>
#include <map>

#include "base/error.hpp"
#include "mpiexec/hosts.hpp"
#include "mpiexec/user_file.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

constexpr int max_host_count = 1 << 16;
constexpr int max_slot_count = 1 << 14;

class HostParser {
 public:
  explicit HostParser(std::string_view source) : source_(source) {}

  std::vector<Host> parse(std::string_view text) {
    is_single_line_ = text.find_first_of("\r\n") == std::string_view::npos;
    for (const std::string& line : split_user_lines(text, source_)) {
      ++line_number_;
      parse_line(line.substr(0, line.find_first_of("#\x1a")));
    }
    if (hosts_.empty()) fail(ErrorClass::arg, "{} names no host", source_);
    return hosts_;
  }

 private:
  [[noreturn]] void throw_parse_error(std::string_view token, std::string_view expected) const {
    fail(ErrorClass::arg, "{}{}: expected {}, not \"{}\"", source_,
         is_single_line_ ? "" : format_text(", line {}", line_number_), expected, token);
  }

  // Blanks, commas and semicolons separate tokens, but not within brackets or next to ":" and "=".
  static ArgumentList split_tokens(std::string_view line) {
    ArgumentList tokens;
    bool is_in_brackets = false;
    bool has_separator = true;
    for (; !line.empty(); line.remove_prefix(1)) {
      char character = line[0];
      if (line.starts_with("\xc2\xa0")) {  // a no-break space
        character = ' ';
        line.remove_prefix(1);
      }
      if (character == '[' || character == ']') is_in_brackets = character == '[';
      if (std::string_view(is_in_brackets ? " \t" : " \t,;\"'").contains(character)) {
        has_separator = has_separator || !is_in_brackets;
        continue;
      }
      const auto is_binding_character = [](char c) { return c == ':' || c == '='; };
      if (tokens.empty() || (has_separator && !is_binding_character(character) &&
                             !is_binding_character(tokens.back().back()))) {
        tokens.emplace_back();
      }
      tokens.back() += character;
      has_separator = false;
    }
    return tokens;
  }

  int parse_slot_count(std::string_view token, std::string_view digits) const {
    const int slot_count = os::parse_int(digits).value_or(0);
    if (slot_count < 1 || slot_count > max_slot_count) {
      throw_parse_error(token, format_text("a number of slots from 1 to {}", max_slot_count));
    }
    return slot_count;
  }

  // "a[08-10,12]" expands to a08, a09, a10 and a12.
  ArgumentList expand_host_pattern(const std::string& pattern) const {
    const std::size_t open = pattern.find('[');
    const std::size_t close = pattern.find(']', open);
    if (close == std::string::npos) return {pattern};
    ArgumentList names;
    for (const std::string& range :
         os::split_text(pattern.substr(open + 1, close - open - 1), ",")) {
      const std::size_t dash = range.find('-');
      const std::string low = range.substr(0, dash);
      const std::int64_t first = os::parse_int(low).value_or(-1);
      const std::int64_t last = os::parse_int(range.substr(dash + 1)).value_or(-1);
      if (first < 0 || last < first || last - first + std::ssize(names) > max_host_count) {
        throw_parse_error(pattern, "a range such as node[1-4]");
      }
      for (std::int64_t number = first; number <= last; ++number) {
        names.push_back(format_text("{}{:0{}}{}", pattern.substr(0, open), number, low.size(),
                                    pattern.substr(close + 1)));
      }
    }
    return names.empty() ? ArgumentList{pattern} : names;
  }

  void parse_line(std::string_view line) {
    const ArgumentList tokens = split_tokens(line);
    for (auto token = tokens.begin(); token != tokens.end();) {
      if (token->size() > 255) throw_parse_error(token->substr(0, 40), "a shorter host name");
      const std::size_t colon = token->find(':');
      const ArgumentList names = expand_host_pattern(token->substr(0, colon));
      Host host;
      if (colon != std::string::npos) {  // MPICH allows "a:4:ifhn=b"
        const std::size_t next_colon = token->find(':', colon + 1);
        host.slot_count = parse_slot_count(*token, token->substr(0, next_colon).substr(colon + 1));
        if (next_colon != std::string::npos &&
            !try_parse_attribute(token->substr(next_colon + 1), host)) {
          throw_parse_error(*token, "HOST:SLOTS");
        }
      }
      while (++token != tokens.end() && try_parse_attribute(*token, host)) {
      }
      if (host.slot_count == 0) host.slot_count = host.max_slot_count;
      for (const std::string& name : names) add_host(name, host);
      // Grid Engine's lines are "HOST SLOTS QUEUE@HOST PROCESSORS".
      if (tokens.size() == 4 && os::parse_int(tokens[1]) && tokens[2].contains('@')) break;
    }
  }

  // Returns whether `token` is an attribute of the preceding host.
  bool try_parse_attribute(std::string token, Host& host) const {
    if (os::parse_int(token)) token.insert(0, "slots=");
    const std::size_t equals = token.find('=');
    if (equals == std::string::npos) return false;
    std::string key = token.substr(0, equals);
    const std::string value = token.substr(equals + 1);
    for (char& character : key) {
      character = character == '-'
                      ? '_'
                      : static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
    }
    if (key == "slots" || key == "cpu" || key == "count") {
      host.slot_count = parse_slot_count(token, value);
    } else if (key == "max_slots" || key == "slots_max" || key == "max_cpu" || key == "max_count") {
      host.max_slot_count = parse_slot_count(token, value);
    } else if (key == "user" || key == "username" || key == "user_name") {
      check_name(value, "a user name");
      host.user = value;
    } else if (key == "port") {
      host.port = os::parse_int(value).value_or(0);
      if (host.port < 1) throw_parse_error(token, "a port number");
    } else if (key == "ifhn" || key == "iface") {
      host.ignored_field = token;
    } else {
      throw_parse_error(token, "slots=N, max_slots=N, user=NAME, port=N or ifhn=NAME");
    }
    return true;
  }

  void check_name(const std::string& name, std::string_view expected) const {
    const auto is_allowed = [](unsigned char c) {
      return std::isalnum(c) || c == '.' || c == '-' || c == '_' || c == '@';
    };
    if (name.empty() || name[0] == '-' || os::parse_int(name) ||
        !std::ranges::all_of(name, is_allowed)) {
      throw_parse_error(name, expected);
    }
  }

  // Each occurrence of a host adds to its slot count.
  void add_host(const std::string& name, Host host) {
    check_name(name, "a host name");
    host.name = name;
    const auto [entry, is_new] = index_by_name_.try_emplace(name, hosts_.size());
    if (is_new) hosts_.push_back(host);
    int& total = hosts_[entry->second].slot_count;
    if (!is_new) total = std::max(total, 1) + std::max(host.slot_count, 1);
    if (total > max_slot_count || hosts_.size() > max_host_count) {
      throw_parse_error(name, "fewer hosts and slots");
    }
  }

  std::string_view source_;
  bool is_single_line_ = false;
  int line_number_ = 0;
  std::vector<Host> hosts_;
  std::map<std::string, std::size_t> index_by_name_;
};

}  // namespace

std::vector<Host> parse_hosts(std::string_view text, std::string_view source) {
  return HostParser(source).parse(text);
}

}  // namespace dunlin::mpiexec
