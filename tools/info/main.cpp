#include <unistd.h>

#include <filesystem>
#include <print>
#include <ranges>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.hpp"
#include "base/format.hpp"
#include "base/settings.hpp"
#include "base/version.hpp"
#include "info/plan.hpp"
#include "mpiexec/redirection.hpp"
#include "os/cma.hpp"
#include "os/environment.hpp"
#include "os/shared_library.hpp"
#include "os/text_file.hpp"
#include "topo/machine.hpp"
#include "transport/fabric/provider/provider.hpp"

namespace dunlin::info {
namespace {

std::string describe_values(const Setting& setting) {
  if (setting.type == Setting::Type::flag) return "0 or 1";
  if (setting.type != Setting::Type::choice) {
    return setting.type == Setting::Type::number ? "a number" : "text";
  }
  std::string values;
  for (const std::string& choice : os::split_text(setting.choices, "|")) {
    values += (values.empty() ? "" : ", ") + choice;
  }
  return values;
}

void print_settings() {
  for (const Setting& setting : get_all_settings()) {
    const std::string value = setting.get_text();
    std::print("{}={}  ({}{})\n    {}\n", setting.name, value, describe_values(setting),
               value == setting.default_value
                   ? ""
                   : format_text("; default \"{}\"", setting.default_value),
               setting.description);
  }
}

void print_settings_page() {
  std::print(
      "# Settings\n\n"
      "Each setting is an environment variable. A misspelled name or an invalid value is an error\n"
      "that suggests the correct one. Values from a list are case-insensitive, and true and false "
      "are\n"
      "accepted for 1 and 0. `dunlin-info settings` shows the effective values, and\n"
      "`dunlin-info settings --markdown` generates this page.\n\n"
      "| name | values | default | meaning |\n|---|---|---|---|\n");
  for (const Setting& setting : get_all_settings()) {
    std::string description;
    for (const char character : setting.description) {
      description +=
          character == '|' ? "\\|" : std::string(1, character);  // a bar would end the cell
    }
    std::print("| `{}` | {} | {} | {} |\n", setting.name, describe_values(setting),
               setting.default_value.empty() ? "none" : setting.default_value, description);
  }
}

std::string describe_machine() {
  const topo::Machine& machine = topo::get_local_machine();
  std::string text;
  for (const topo::ObjectType type : topo::all_object_types) {
    if (type == topo::ObjectType::machine || machine.get_objects(type).empty()) continue;
    text += format_text("{}{} {}", text.empty() ? "" : ", ", machine.get_objects(type).size(),
                        get_type_name(type));
  }
  return text + (topo::is_topology_synthetic() ? " (synthetic topology)" : "");
}

std::string describe_cpus() {
  const int quota = topo::get_cpu_quota();
  return topo::to_string(topo::get_allowed_cpus()) +
         (quota < CPU_SETSIZE ? format_text(", with a quota of {}", quota) : "");
}

std::string describe_cma() {
  char source = 1;
  char destination = 0;
  iovec local{&destination, 1};
  iovec remote{&source, 1};
  if (!os::copy_with_cma(os::Direction::read, getpid(), {&local, 1}, {&remote, 1})) {
    fail_with_errno(ErrorClass::other, "process_vm_readv");
  }
  const std::string scope = os::read_text_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0");
  if (scope[0] >= '2') fail(ErrorClass::other, "kernel.yama.ptrace_scope is {}", scope[0]);
  return "allowed";
}

std::string describe_network() {
  const fabric::Provider provider = fabric::select_provider(false);
  std::string text = provider.capabilities.provider + " on";
  for (const fabric::Nic& nic : provider.nics) {
    if (nic.is_candidate) text += " " + nic.name;
  }
  return text;
}

template <class Describe>
void print_property(const char* name, Describe describe) try {
  std::print("{:<15}{}\n", name, describe());
} catch (const Error& error) {
  std::print("{:<15}no ({})\n", name, error.message);
}

void print_overview() {
  std::print("Dunlin {}: MPI 5.0, with the MPICH, Open MPI and standard ABIs\n\n", get_version());
  print_property("machine", describe_machine);
  print_property("usable CPUs", describe_cpus);
  print_property("CMA", describe_cma);
  print_property("XPMEM", [] { return os::SharedLibrary("libxpmem.so.0"), "installed"; });
  print_property("network", describe_network);
  print_property("PMIx", [] {
    return os::SharedLibrary("libpmix.so.2").get_function<const char*()>("PMIx_Get_version")();
  });
  std::print("\n");
  print_settings();
}

// Shell commands after which every program loads Dunlin instead of its own MPI library.
void print_environment() {
  const std::string directory = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string path = os::get_environment_variable("PATH");
  std::vector<std::string> variables{
      "PATH=" + (path.starts_with(directory + ":") ? path : directory + ":" + path)};
  for (const char* name : {"LD_AUDIT", "GLIBC_TUNABLES"}) {
    const std::string value = os::get_environment_variable(name);
    if (!value.empty()) variables.push_back(format_text("{}={}", name, value));
  }
  mpiexec::add_audit_variables(variables);
  for (const std::string& variable : variables) {
    const std::size_t equals = variable.find('=');
    const std::string quoted = variable.substr(equals + 1) | std::views::split('\'') |
                               std::views::join_with(std::string_view("'\\''")) |
                               std::ranges::to<std::string>();
    std::println("export {}='{}'", variable.substr(0, equals), quoted);
  }
}

void add_plan_options(CLI::App& command, PlanOptions& options) {
  command.add_option("--topology", options.topology, "An hwloc XML file (default: this machine)");
  command.add_option("-n,--ranks", options.rank_count, "Number of ranks (default: one per core)")
      ->check(CLI::Range(1, 4096));
  command.add_option("--map-by", options.map_by, "As for mpiexec: core, l3, numa or package");
  command.add_option("--bind-to", options.bind_to,
                     "As for mpiexec: a --map-by type, hwthread or none");
  command
      .add_option("--nics", options.nics,
                  "NIC name patterns, such as 'mlx5_*' (default: the provider's list)")
      ->delimiter(',');
  command
      .add_option("--gpus", options.gpus,
                  "The GPU visible to each rank, assigned round-robin, such as 0,1,2,3")
      ->delimiter(',');
  command.add_flag("--json", options.json, "Print JSON");
}

int run_info(int argc, char** argv) {
  CLI::App app(
      "Prints this machine's capabilities, the settings, and placement plans for any topology.",
      "dunlin-info");
  app.set_version_flag("-V,--version", format_text("Dunlin {}", get_version()));
  app.set_help_all_flag("--help-all", "Print the options of all subcommands");
  app.require_subcommand(0, 1);
  bool markdown = false;
  CLI::App* settings = app.add_subcommand("settings", "List the settings and their values");
  settings->add_flag("--markdown", markdown, "Print a Markdown page");
  CLI::App* env = app.add_subcommand(
      "env", "Print shell commands that make programs load Dunlin without mpiexec");
  PlanOptions plan_options;
  CLI::App* plan = app.add_subcommand("plan", "Show each rank's CPUs, groups and NICs");
  add_plan_options(*plan, plan_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail(ErrorClass::arg, "{}; see dunlin-info --help", error.what());
  }

  check_settings();
  if (*plan) {
    print_plan(plan_options);
  } else if (*env) {
    print_environment();
  } else if (*settings) {
    markdown ? print_settings_page() : print_settings();
  } else {
    print_overview();
  }
  return 0;
}

}  // namespace
}  // namespace dunlin::info

int main(int argc, char** argv) try {
  return dunlin::info::run_info(argc, argv);
} catch (const dunlin::Error& error) {
  std::println(stderr, "dunlin-info: {}", error.message);
  return 2;
}
