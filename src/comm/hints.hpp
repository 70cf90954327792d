// The hint table for communicators, windows, files and sessions. docs/hints.md is generated from
// it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/info.hpp"

namespace dunlin {

struct Hint {
  enum class Target : std::uint8_t { comm, win, file, session };
  enum class Type : std::uint8_t {
    flag,    // "true" or "false"
    number,  // not negative
    choice,  // one of `choices`
    list,    // some of `choices`, separated by commas, or "none"
    text,
  };
  enum class Agreement : std::uint8_t {
    local,      // each rank has its own value
    equal,      // different values are MPI_ERR_NOT_SAME
    unanimous,  // ranks may differ, and `Hints::is_unanimous` tells whether they do
  };
  enum class Mutability : std::uint8_t { any_time, at_creation, never };

  Target target;
  std::string_view key;
  Type type;
  std::string_view default_value;  // if empty, the hint has no value until it is given one
  std::string_view choices;        // separated by |
  Agreement agreement;
  Mutability mutability;
  std::string_view description;
};

std::span<const Hint> get_all_hints();

// The effective hints of one object; cheap to copy. Lookup is by key, so use it on cold paths only.
class Hints {
 public:
  enum class Phase : std::uint8_t { creation, after_creation };

  explicit Hints(Hint::Target target) : target_(target) {}

  std::string get_text(std::string_view key) const;
  bool get_flag(std::string_view key) const { return get_text(key) == "true"; }
  // -1 if it has no value.
  std::int64_t get_number(std::string_view key) const;
  // Whether all ranks have the same value. For a hint that is not local.
  bool is_unanimous(std::string_view key) const;

  // Stores the value that the library actually uses.
  void set(std::string_view key, std::string_view value);
  // Applies the known keys of `info` on this rank only. Unknown keys and invalid values are
  // ignored, and recorded for the report.
  void update_from_info(const Info* info, Phase phase);

  // The result of the get_info calls.
  Ref<Info> to_info() const;

 private:
  friend class HintAgreement;
  struct Value {
    std::string text;
    bool is_unanimous = true;
  };

  // Returns the keys that it ignored, each with the reason.
  Info::Entries apply_info(const Info* info, Phase phase);
  const Hint& get_definition(std::string_view key) const;
  Value get_value(const Hint& hint) const;
  void assign_value(const Hint& hint, Value value);

  Hint::Target target_;
  std::shared_ptr<const std::vector<std::pair<const Hint*, Value>>> overrides_;
};

constexpr std::string_view memory_kinds_key = "mpi_memory_alloc_kinds";

// The memory allocation kinds that are supported: the defaults, and those of `requested`.
std::string get_supported_memory_kinds(std::string_view requested);

class Comm;

// Collective over `comm`, in exactly one reduction of a fixed size: `current` with `info` applied.
// Throws on every rank if a hint that must be equal is not.
Hints agree_on_hints(Comm& comm, Hints current, const Info* info, Hints::Phase phase);

}  // namespace dunlin
