#include "boot/pmi_wire.hpp"

#include <charconv>
#include <cstdint>

#include "base/error.hpp"
#include "os/text_file.hpp"

namespace dunlin::boot::pmi {
namespace {

// mapping := "(vector," list ")"
// list    := item { "," item }
// item    := host | "(" first "," hosts "," ranks_on_each ")" | "[" list "]x" times
// It stops adding at `ranks`, so that no number in the text can make it run long.
class MappingParser {
 public:
  MappingParser(std::string_view text, std::size_t ranks) : remaining_(text), rank_count_(ranks) {}

  std::vector<int> parse() {
    if (!try_consume("(vector,") || !parse_list(0) || !try_consume(")") || !remaining_.empty() ||
        hosts_.empty()) {
      return {};
    }
    repeat_from(0, rank_count_);
    return hosts_;
  }

 private:
  static constexpr int max_depth = 16;

  bool try_consume(std::string_view word) {
    if (!remaining_.starts_with(word)) return false;
    remaining_.remove_prefix(word.size());
    return true;
  }

  bool parse_number(int& value) {
    const auto [end, error] = std::from_chars(remaining_.begin(), remaining_.end(), value);
    remaining_.remove_prefix(end - remaining_.begin());
    return error == std::errc{} && value >= 0 && value < (1 << 30);
  }

  bool parse_list(int depth) {
    do {
      if (!parse_item(depth)) return false;
    } while (try_consume(","));
    return true;
  }

  bool parse_item(int depth) {
    if (try_consume("[")) {
      const std::size_t start = hosts_.size();
      int repeat_count = 0;
      if (depth == max_depth || !parse_list(depth + 1) || !try_consume("]x") ||
          !parse_number(repeat_count)) {
        return false;
      }
      repeat_from(start, repeat_count);
      return repeat_count > 0;
    }
    int first = 0;
    int hosts = 1;
    int ranks_per_host = 1;
    const bool is_valid = try_consume("(") ? parse_number(first) && try_consume(",") &&
                                                 parse_number(hosts) && try_consume(",") &&
                                                 parse_number(ranks_per_host) && try_consume(")")
                                           : parse_number(first);
    for (std::int64_t i = 0; is_valid && i < std::int64_t{hosts} * ranks_per_host && !is_full();
         ++i) {
      hosts_.push_back(first + static_cast<int>(i / ranks_per_host));
    }
    return is_valid;
  }

  void repeat_from(std::size_t start, std::size_t repeat_count) {
    const std::size_t end = start + (hosts_.size() - start) * repeat_count;
    for (std::size_t from = start; hosts_.size() < end && !is_full(); ++from) {
      hosts_.push_back(hosts_[from]);
    }
  }

  bool is_full() const { return hosts_.size() >= rank_count_; }

  std::string_view remaining_;
  std::size_t rank_count_;
  std::vector<int> hosts_;
};

}  // namespace

// Slurm refuses a spawn in the syntax of PMI-2, which has semicolons and no newline.
std::size_t get_reply_length(std::string_view received) {
  if (received.starts_with("cmd=spawn-response;") && received.contains(";errmsg=")) {
    return received.ends_with(';') ? received.size() : 0;
  }
  return received.find('\n') + 1;
}

Reply::Reply(std::string_view line) : line_(line) {
  for (const std::string& field : os::split_text(line, " ;\n")) {
    const std::size_t equals = field.find('=');
    if (equals != std::string::npos) {
      fields_.emplace(field.substr(0, equals), field.substr(equals + 1));
    }
  }
}

// Slurm's name service says info=fail where the others set rc.
bool Reply::is_success() const {
  return (!fields_.contains("rc") || get_text("rc") == "0") &&
         (!fields_.contains("info") || get_text("info") == "ok");
}

const std::string& Reply::get_text(const std::string& name) const {
  const auto found = fields_.find(name);
  if (found == fields_.end()) {
    fail(ErrorClass::other, "the launcher's PMI reply \"{}\" lacks the field {}", line_, name);
  }
  return found->second;
}

int Reply::get_number(const std::string& name) const {
  if (const std::optional<int> value = os::parse_int(get_text(name))) return *value;
  fail(ErrorClass::other, "in the launcher's PMI reply \"{}\", {} is not a number", line_, name);
}

std::string escape(std::string_view bytes) {
  constexpr std::string_view unescaped_characters =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_./";
  std::string text;
  for (const char byte : bytes) {
    if (unescaped_characters.contains(byte)) {
      text += byte;
    } else {
      text += format_text("@{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return text;
}

std::optional<std::string> unescape(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '@') {
      const std::string_view digits = text.substr(i + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        return std::nullopt;
      }
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string join_words(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += escape(word) + '+';
  return text;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  for (std::size_t end = 0; (end = text.find('+')) != text.npos; text.remove_prefix(end + 1)) {
    words.push_back(unescape(text.substr(0, end)).value_or(""));
  }
  return words;
}

std::vector<int> parse_mapping(std::string_view text, int ranks) {
  return MappingParser(text, ranks).parse();
}

}  // namespace dunlin::boot::pmi
