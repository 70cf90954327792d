// The text of the PMI-1 wire protocol, which Hydra and Slurm implement.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dunlin::boot::pmi {

// The length of the first reply in `received`, with its last character. Zero if it is incomplete.
std::size_t get_reply_length(std::string_view received);

// One line of NAME=VALUE fields, in any order.
class Reply {
 public:
  explicit Reply(std::string_view line);

  bool is_success() const;
  // These fail if the field is missing or malformed.
  const std::string& get_text(const std::string& name) const;
  int get_number(const std::string& name) const;

 private:
  std::string line_;
  std::map<std::string, std::string> fields_;
};

// A space or a newline would truncate a value, so all bytes but [0-9A-Za-z_./-] are encoded as @XX.
// (Slurm gives % a meaning in spawned commands.)
std::string escape(std::string_view bytes);
std::optional<std::string> unescape(std::string_view text);

// Encode any list of words as one nonempty word, and decode it.
std::string join_words(std::span<const std::string> words);
std::vector<std::string> split_words(std::string_view text);

// Each rank's host, from the value of PMI_process_mapping. Empty if that is malformed.
std::vector<int> parse_mapping(std::string_view text, int ranks);

}  // namespace dunlin::boot::pmi
