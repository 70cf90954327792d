#include "mpiexec/policies.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/error.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

// KEY or KEY=VALUE, with the key in lower case.
struct Qualifier {
  std::string key;
  std::string value;
};

std::vector<Qualifier> split_qualifiers(std::string_view text, std::string_view separators) {
  std::vector<Qualifier> qualifiers;
  for (const std::string& field : os::split_text(text, separators)) {
    const std::size_t equals = field.find('=');
    Qualifier& qualifier = qualifiers.emplace_back(field.substr(0, equals));
    if (equals != std::string::npos) qualifier.value = field.substr(equals + 1);
    for (char& character : qualifier.key) {
      character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
    }
  }
  return qualifiers;
}

[[noreturn]] void throw_unsupported(std::string_view option, std::string_view value,
                                    std::string_view key) {
  fail(ErrorClass::arg, R"({} is "{}"; "{}" is not supported)", option, value, key);
}

std::string escape_pattern(std::string_view path) {
  return path | std::views::split('%') | std::views::join_with(std::string_view("%%")) |
         std::ranges::to<std::string>();
}

}  // namespace

void parse_mapping_policy(const std::string& value, Options& options) {
  topo::BindingPolicy& binding = options.binding;
  const std::vector<Qualifier> fields = split_qualifiers(value, ":,");
  auto field = fields.begin();
  if (!value.starts_with(':') && field != fields.end() && field->value.empty()) {
    binding.ranks_per_object = 0;
    if (field->key == "ppr") {
      if (fields.size() < 3)
        fail(ErrorClass::arg, "--map-by is \"{}\"; expected ppr:N:TYPE", value);
      binding.ranks_per_object = parse_count("the N of --map-by ppr:N", field[1].key);
      field += 2;
    }
    const std::string& type = (field++)->key;
    binding.map_by =
        type == "rankfile" ? topo::ObjectType::machine : topo::parse_object_type("--map-by", type);
    options.is_mapped_by_node =
        binding.ranks_per_object == 0 && topo::find_object_type(type) == topo::ObjectType::machine;
    if (options.is_mapped_by_node) binding.map_by.reset();
  }
  for (const auto& [key, argument] : std::ranges::subrange(field, fields.end())) {
    if (key == "pe") {
      binding.cpus_per_rank = parse_count("the PE of --map-by", argument);
    } else if (key == "hwtcpus" || key == "corecpus") {
      binding.cpu_unit = key == "hwtcpus" ? topo::ObjectType::thread : topo::ObjectType::core;
    } else if (key == "oversubscribe" || key == "nooversubscribe") {
      options.allows_oversubscription = key == "oversubscribe";
    } else if (key == "file") {
      options.rankfile = argument;
    } else if (key == "span") {  // balances the hosts, and numbers each one's ranks consecutively
      options.is_mapped_by_node = true;
      options.is_ranked_by_node = options.is_ranked_by_node.value_or(false);
    } else if (key == "display") {
      options.should_report_bindings = true;
    } else {
      throw_unsupported("--map-by", value, key);
    }
  }
}

void parse_ranking_policy(const std::string& value, Options& options) {
  const std::vector<Qualifier> fields = split_qualifiers(value, ":");
  if (fields.size() > 1 && fields[1].key != "fill")
    throw_unsupported("--rank-by", value, fields[1].key);
  const std::string type = fields.empty() ? "slot" : fields.back().key;
  options.is_ranked_by_node = type == "node";
  options.binding.rank_by.reset();
  if (type == "node" || type == "slot") return;
  options.binding.rank_by =
      type == "fill" ? topo::ObjectType::machine : topo::parse_object_type("--rank-by", type);
}

void parse_binding_policy(const std::string& value, Options& options) {
  const std::vector<Qualifier> fields = split_qualifiers(value, ":,");
  const bool has_type = !fields.empty() && !value.starts_with(':');
  const topo::ObjectType type = topo::parse_object_type("--bind-to", has_type ? fields[0].key : "");
  options.binding.bind_to = type;
  for (const auto& [key, argument] : fields | std::views::drop(has_type ? 1 : 0)) {
    if (os::parse_int(key) && type >= topo::ObjectType::core) {  // MPICH's core:N
      options.binding.cpus_per_rank = parse_count("the N of --bind-to TYPE:N", key);
      options.binding.cpu_unit = type;
    } else if (key != "overload-allowed" && key != "if-supported" && key != "oversubscribe") {
      throw_unsupported("--bind-to", value, key);
    }
  }
}

void parse_output_policy(const std::string& value, OutputOptions& options) {
  for (const auto& [key, argument] : split_qualifiers(value, ":,")) {
    if (key == "tag" || key == "rank") {
      options.label = default_label_pattern;
    } else if (key == "merge" || key == "merge-stderr-to-stdout") {
      options.should_merge_stderr = true;
    } else if (key == "dir" || key == "directory") {
      set_output_directory(argument, options);
    } else if (key == "file") {
      options.stdout_path = escape_pattern(argument) + ".%r.out";
      options.stderr_path = escape_pattern(argument) + ".%r.err";
      options.should_copy_files = true;
    } else if (key == "nocopy") {
      options.should_copy_files = false;
    } else if (key != "raw") {
      throw_unsupported("--output", value, key);
    }
  }
}

void set_output_directory(std::string value, OutputOptions& options) {
  constexpr std::string_view suffix = ":nocopy";
  options.should_copy_files = !value.ends_with(suffix);
  if (!options.should_copy_files) value.resize(value.size() - suffix.size());
  if (value.empty()) fail(ErrorClass::arg, "the output directory has an empty name");
  options.stdout_path = escape_pattern(value) + "/%j/rank.%R/stdout";
  options.stderr_path = escape_pattern(value) + "/%j/rank.%R/stderr";
}

}  // namespace dunlin::mpiexec
