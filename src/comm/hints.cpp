#include "comm/hints.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "device/detection.hpp"
#include "os/text_file.hpp"

namespace dunlin {
namespace {

std::string get_known_memory_kinds() {
  return std::string("mpi|system|mpi:alloc_mem|mpi:win_allocate|mpi:win_allocate_shared") +
         (device::is_supported() ? "|cuda|cuda:host|cuda:device|cuda:managed" : "");
}

const Hint* find_hint(Hint::Target target, std::string_view key) {
  for (const Hint& hint : get_all_hints()) {
    if (hint.target == target && hint.key == key) return &hint;
  }
  return nullptr;
}

std::string_view trim_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

bool is_in_list(std::string_view item, std::string_view list, std::string_view separator) {
  const auto items = os::split_text(list, separator);
  return std::ranges::any_of(items, [&](const std::string& candidate) {
    return trim_spaces(candidate) == trim_spaces(item);
  });
}

bool are_all_in_choices(std::string_view list, std::string_view choices) {
  const auto items = os::split_text(list, ",");
  return std::ranges::all_of(
      items, [&](const std::string& candidate) { return is_in_list(candidate, choices, "|"); });
}

std::optional<std::int64_t> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_valid = error == std::errc() && end == text.data() + text.size();
  return is_valid && number >= 0 ? std::optional(number) : std::nullopt;
}

// The canonical form of a value, so that equivalent values compare equal. Empty if it is invalid.
std::string normalize_value(const Hint& hint, std::string_view raw_value) {
  const std::string_view value = trim_spaces(raw_value);
  switch (hint.type) {
    case Hint::Type::flag:
      return std::string(value == "true" || value == "false" ? value : "");
    case Hint::Type::number: {
      const auto number = parse_number(value);
      return number ? std::to_string(*number) : "";
    }
    case Hint::Type::choice:
      return std::string(is_in_list(value, hint.choices, "|") ? value : "");
    case Hint::Type::list: {
      if (value == "none") return "none";
      std::string list;
      for (const std::string& choice : os::split_text(hint.choices, "|")) {
        if (is_in_list(choice, value, ",")) list.append(list.empty() ? "" : ",").append(choice);
      }
      return are_all_in_choices(value, hint.choices) ? list : "";
    }
    default:
      const bool is_unsupported = hint.key == "mpi_assert_memory_alloc_kinds" &&
                                  !are_all_in_choices(value, get_known_memory_kinds());
      return std::string(is_unsupported ? "" : value);
  }
}

}  // namespace

const Hint& Hints::get_definition(std::string_view key) const {
  const Hint* hint = find_hint(target_, key);
  if (!hint) fail(ErrorClass::intern, "the hint table has no key {}", key);
  return *hint;
}

Hints::Value Hints::get_value(const Hint& hint) const {
  if (overrides_) {
    for (const auto& [overridden_hint, value] : *overrides_) {
      if (overridden_hint == &hint) return value;
    }
  }
  return {std::string(hint.default_value)};
}

void Hints::assign_value(const Hint& hint, Value new_value) {
  if (const Value old_value = get_value(hint);
      old_value.text == new_value.text && old_value.is_unanimous == new_value.is_unanimous) {
    return;
  }
  using List = std::vector<std::pair<const Hint*, Value>>;
  auto list = overrides_ ? std::make_shared<List>(*overrides_) : std::make_shared<List>();
  std::erase_if(*list, [&](const auto& entry) { return entry.first == &hint; });
  list->emplace_back(&hint, std::move(new_value));
  overrides_ = std::move(list);
}

std::string Hints::get_text(std::string_view key) const {
  return get_value(get_definition(key)).text;
}

std::int64_t Hints::get_number(std::string_view key) const {
  return parse_number(get_text(key)).value_or(-1);
}

bool Hints::is_unanimous(std::string_view key) const {
  return get_value(get_definition(key)).is_unanimous;
}

void Hints::set(std::string_view key, std::string_view value) {
  assign_value(get_definition(key), {std::string(value)});
}

Info::Entries Hints::apply_info(const Info* info, Phase phase) {
  Info::Entries ignored;
  if (!info) return ignored;
  for (const auto& [key, raw_value] : info->get_entries()) {
    const Hint* hint = find_hint(target_, key);
    const std::string requested = hint ? normalize_value(*hint, raw_value) : "";
    if (hint && requested == get_value(*hint).text && !requested.empty()) continue;
    const char* rejection_reason = nullptr;
    if (!hint) {
      rejection_reason = "unknown key";
    } else if (requested.empty()) {
      rejection_reason = "invalid value";
    } else if (hint->mutability == Hint::Mutability::never) {
      rejection_reason = "the key is read-only";
    } else if (hint->mutability == Hint::Mutability::at_creation &&
               phase == Phase::after_creation) {
      rejection_reason = "the key applies only at creation";
    }
    if (rejection_reason) {
      ignored.emplace_back(key, rejection_reason);
    } else {
      assign_value(*hint, {requested});
    }
  }
  return ignored;
}

void Hints::update_from_info(const Info* info, Phase phase) {
  for (const auto& [key, reason] : apply_info(info, phase)) {
    record_path_decision("hint " + key, "ignored", reason);
  }
}

Ref<Info> Hints::to_info() const {
  Info::Entries entries;
  for (const Hint& hint : get_all_hints()) {
    if (hint.target != target_) continue;
    if (std::string text = get_value(hint).text; !text.empty()) {
      entries.emplace_back(hint.key, std::move(text));
    }
  }
  return make_ref<Info>(std::move(entries));
}

std::string get_supported_memory_kinds(std::string_view requested) {
  std::string kinds = device::is_supported() ? "mpi,system,cuda" : "mpi,system";
  for (const std::string& kind : os::split_text(requested, ",")) {
    if (is_in_list(kind, get_known_memory_kinds(), "|") && !is_in_list(kind, kinds, ",")) {
      kinds.append(",").append(trim_spaces(kind));
    }
  }
  return kinds;
}

}  // namespace dunlin
