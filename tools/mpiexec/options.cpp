#include "mpiexec/options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <set>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/version.hpp"
#include "mpiexec/foreign_options.hpp"
#include "mpiexec/policies.hpp"
#include "mpiexec/user_file.hpp"
#include "os/clock.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

class OptionParser {
 public:
  OptionParser() {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.footer(
        "Long options work with one dash too, as in -np 4 or -bind-to core.\n"
        "Most options of Open MPI, MPICH and Intel MPI work; --report lists the ignored ones.");
    app_.set_version_flag("-V,--version", format_text("mpiexec (Dunlin) {}", get_version()));
    app_.option_defaults()->take_last();
    declare_program_options();
    declare_job_options();
    declare_placement_options();
    declare_stream_options();
    declare_host_options();
  }

  std::optional<Options> parse(const ArgumentList& arguments) try {
    unparsed_.assign(arguments.begin(), arguments.end());
    while (parse_program()) {
    }
    share_common_hosts();
    if (options_.timeout_seconds > 0) {
      // Shortly before the timeout, each blocked rank prints what it is waiting for.
      const double seconds = options_.timeout_seconds - std::min(0.4, options_.timeout_seconds / 4);
      const auto time_to_deadline =
          static_cast<os::Nanoseconds>(std::min(seconds, 1e9) * os::second);
      global_variables_.push_back(
          format_text("DUNLIN_DEADLINE={}",
                      (os::get_monotonic_time() + os::get_realtime_offset() + time_to_deadline) /
                          os::millisecond));
    }
    if (options_.is_fault_tolerant) global_variables_.emplace_back("DUNLIN_FAULT_TOLERANCE=1");
    for (Program& program : options_.programs) {
      program.variables.insert(program.variables.begin(), global_variables_.begin(),
                               global_variables_.end());
      if (!program.inherited_names) program.inherited_names = global_inherited_names_;
      if (program.directory.empty()) program.directory = global_directory_;
    }
    return options_;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) fail(ErrorClass::arg, "{}; see mpiexec --help", error.what());
    app_.exit(error);
    std::cout.flush();
    return std::nullopt;
  }

 private:
  struct HelpFormatter : CLI::Formatter {
    HelpFormatter() { column_width(34); }
    std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
      return "Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n";
    }
    std::string make_option_opts(const CLI::Option* option) const override {
      return " " + option->get_type_name();
    }
  };

  // `handler` runs for each use of the option.
  template <class Handler>
  CLI::Option* add_option(const char* names, const char* value, const char* description,
                          Handler handler) {
    const auto handle_each = [handler](const CLI::results_t& values) {
      std::for_each(values.begin(), values.end(), handler);
      return true;
    };
    return app_.add_option(names, handle_each, description)->type_name(value)->take_all();
  }

  void add_text_option(const char* names, const char* value, const char* description, auto& text) {
    add_option(names, value, description, [&text](const std::string& input) { text = input; });
  }

  CLI::Option* add_count_option(const char* names, const char* description, int& count) {
    return add_option(names, "N", description, [&count, names](const std::string& input) {
      count = parse_count(os::split_text(names, ",")[0], input);
    });
  }

  CLI::Option* add_seconds_option(const char* name, const char* description, double& seconds) {
    return add_option(name, "SECONDS", description, [&seconds, name](const std::string& input) {
      char* end = nullptr;
      seconds = std::strtod(input.c_str(), &end);
      if (input.empty() || *end != '\0' || !(seconds >= 0 && seconds < 1e9)) {
        fail(ErrorClass::arg, "{} is \"{}\"; expected a number of seconds", name, input);
      }
    });
  }

  // NAME without a value forwards mpiexec's own value, which is the default.
  static void add_variable(ArgumentList& variables, const std::string& input) {
    const std::size_t equals = input.find('=');
    if (equals == std::string::npos) return;
    if (equals == 0) fail(ErrorClass::arg, "\"{}\" names no variable; expected NAME=VALUE", input);
    if (input.starts_with("DUNLIN_")) {
      const Setting& known_setting = get_setting(input.substr(0, equals));
      if (equals + 1 < input.size()) known_setting.normalize_value(input.substr(equals + 1));
    }
    variables.push_back(input);
  }

  void add_inheritance_options(const char* list_name, const char* none_name,
                               std::optional<ArgumentList>& names) {
    add_option(list_name, "NAME,...", "Inherit only these environment variables",
               [&names](const std::string& input) {
                 if (!names) names.emplace();
                 names->append_range(os::split_text(input, ","));
               });
    app_.add_flag_callback(
        none_name, [&names] { names = names.value_or(ArgumentList()); },
        "Inherit no environment variable");
  }

  void declare_program_options() {
    app_.option_defaults()->group("For the program that follows");
    add_count_option("-n,--np", "Number of ranks (default 1)", program_.rank_count);
    add_option("--env", "NAME VALUE", "Set an environment variable",
               [this](const std::string& input) { add_variable(program_.variables, input); });
    add_inheritance_options("--envlist", "--envnone", program_.inherited_names);
    add_text_option("--wdir,--wd", "DIRECTORY", "Working directory of the program",
                    program_.directory);
    add_text_option("--path", "DIRECTORIES", "Directories to search before PATH",
                    program_.search_path);
  }

  void declare_job_options() {
    app_.option_defaults()->group("For the whole job");
    const auto add_global_variable = [this](const std::string& input) {
      add_variable(global_variables_, input);
    };
    add_option("--genv", "NAME VALUE", "Set an environment variable", add_global_variable);
    add_option("-x", "NAME[=VALUE]", "Same as --genv", add_global_variable);
    add_inheritance_options("--genvlist", "--genvnone", global_inherited_names_);
    add_text_option("--gwdir", "DIRECTORY", "Working directory of all programs", global_directory_);
    app_.add_option("--configfile,--app", "Read the programs from a file, one on each line")
        ->type_name("FILE");
    add_option("--with-ft", "ulfm", "Let the job continue when a rank dies",
               [this](const std::string& mode) {
                 if (mode != "ulfm" && mode != "mpi" && mode != "no") {
                   fail(ErrorClass::arg, "--with-ft is \"{}\"; expected ulfm or no", mode);
                 }
                 options_.is_fault_tolerant = mode != "no";
               });
    add_seconds_option("--timeout", "Terminate the job after this time (or set MPIEXEC_TIMEOUT)",
                       options_.timeout_seconds)
        ->envname("MPIEXEC_TIMEOUT");
    add_seconds_option("--grace",
                       "Time before SIGKILL (default: 1 after a failure, no limit after a signal)",
                       options_.grace_seconds);
    app_.add_flag("--report")
        ->description("Print a profile, or write it: --report=FILE.json or --report=FILE.html")
        ->each([this](const std::string& file) {
          // That is the value of a flag that is given none.
          global_variables_.push_back(file == "true"
                                          ? "DUNLIN_REPORT=1"
                                          : "DUNLIN_REPORT_FILE=" + os::make_absolute_path(file));
        });
    add_option("--trace", "FILE", "Write a timeline of MPI calls for Perfetto",
               [this](const auto& file) {
                 global_variables_.push_back("DUNLIN_TRACE=" + os::make_absolute_path(file));
               });
    add_option("--initial-errhandler", "NAME", "Initial error handler, such as mpi_errors_return",
               [this](const auto& name) {
                 add_variable(global_variables_, "DUNLIN_INITIAL_ERRHANDLER=" + name);
               });
    add_option("--memory-alloc-kinds", "KINDS", "Memory allocation kinds to support",
               [this](const auto& kinds) {
                 global_variables_.push_back("DUNLIN_MEMORY_ALLOC_KINDS=" + kinds);
               });
    add_count_option("--usize", "MPI_UNIVERSE_SIZE (default: the number of slots or CPUs)",
                     options_.universe_size)
        ->envname("MPIEXEC_UNIVERSE_SIZE");
  }

  void declare_placement_options() {
    app_.option_defaults()->group("Placement");
    add_option("--bind-to", "TYPE",
               "Bind each rank to one hwthread, core, l3, numa or package, or none",
               [this](const auto& value) { parse_binding_policy(value, options_); });
    add_option("--map-by", "POLICY",
               "Map ranks round-robin by core, l3, numa, package or node, or ppr:N:TYPE",
               [this](const auto& value) { parse_mapping_policy(value, options_); });
    add_option("--rank-by", "TYPE", "Number the mapped ranks by slot, core, numa, package or node",
               [this](const auto& value) { parse_ranking_policy(value, options_); });
    add_count_option("--cpus-per-proc,--cpus-per-rank",
                     "Bind each rank to N cores, as does --map-by :PE=N",
                     options_.binding.cpus_per_rank);
    add_text_option("--cpu-set,--cpu-list", "CORES", "Use only these cores, such as 0-3,8",
                    options_.core_list);
    add_text_option("--rankfile,--rf", "FILE", "Read each rank's host and cores from a file",
                    options_.rankfile);
    add_count_option("--gpus-per-proc", "Make only its N nearest GPUs visible to each rank",
                     options_.gpus_per_rank);
    app_.add_flag("--report-bindings", options_.should_report_bindings,
                  "Print each rank's CPUs and GPUs");
  }

  void declare_stream_options() {
    app_.option_defaults()->group("Input and output");
    OutputOptions& output = options_.output;
    app_.add_flag_callback(
        "-l,--prepend-rank,--tag-output", [&output] { output.label = default_label_pattern; },
        "Prefix each output line with its rank");
    add_text_option("--prepend-pattern", "PATTERN",
                    "Prefix each line; %r is the rank and %h the host", output.label);
    add_text_option("--outfile-pattern", "PATTERN", "Write each rank's stdout to a file",
                    output.stdout_path);
    add_text_option("--errfile-pattern", "PATTERN", "Write each rank's stderr to a file",
                    output.stderr_path);
    add_option("--output-filename", "DIRECTORY", "Copy each rank's output to DIRECTORY/1/rank.N/",
               [&output](const auto& value) { set_output_directory(value, output); });
    add_option("--output", "LIST", "Any of tag, merge, dir=DIRECTORY, file=NAME and nocopy",
               [&output](const auto& value) { parse_output_policy(value, output); });
    add_option("-s,--stdin", "RANK", "The rank that reads standard input (default 0), or none",
               [this](const std::string& value) {
                 options_.stdin_rank = os::parse_int(value).value_or(-1);
                 if (options_.stdin_rank < 0 && value != "none") {
                   fail(ErrorClass::arg, "--stdin is \"{}\"; expected one rank, or none", value);
                 }
               });
  }

  void declare_host_options() {
    app_.option_defaults()->group("Across hosts");
    add_option("-H,--hosts,--host", "A,B:N", "Hosts and their slot counts",
               [this](const std::string& input) {
                 program_.hosts = program_.hosts ? *program_.hosts + "," + input : input;
               });
    add_text_option("-f,--hostfile,--machinefile", "FILE", "Read the hosts from a file",
                    options_.hostfile);
    add_count_option("-N,--ppn,--npernode", "Number of ranks per host", options_.ranks_per_host);
    add_option("--launcher", "NAME", "External launcher: srun, mpiexec.hydra or prterun",
               [this](const std::string& name) {
                 // Hydra's option of this name selects how it reaches other hosts.
                 const std::set<std::string> agents{"ssh", "rsh", "fork", "slurm",
                                                    "ll",  "lsf", "sge",  "pbs"};
                 if (agents.contains(name))
                   return options_.ignored_options.push_back("-launcher " + name);
                 options_.launcher = name;
               });

    // Accepted for compatibility with other launchers: all are the default here.
    app_.add_flag("--oversubscribe,--allow-run-as-root,--genvall,--envall")->group("");
  }

  std::string take_value(const std::string& option_name) {
    if (unparsed_.empty() || unparsed_.front() == ":") {
      fail(ErrorClass::arg, "{} needs a value; see mpiexec --help", option_name);
    }
    std::string value = std::move(unparsed_.front());
    unparsed_.pop_front();
    return value;
  }

  // Replaces an option of another launcher by its equivalent.
  void handle_foreign_option(const std::string& argument, std::string_view name,
                             std::optional<std::string> value) {
    const ForeignOption* option = find_foreign_option(name);
    if (!option) fail(ErrorClass::arg, "unknown option {}; see mpiexec --help", argument);
    if (option->action == ForeignOption::Action::reject) {
      fail(ErrorClass::arg,
           "{} is an option of another launcher that Dunlin cannot honor; see mpiexec --help",
           argument);
    }
    ArgumentList values;
    if (value) values.push_back(*value);
    std::string text = argument;
    while (std::ssize(values) < option->value_count)
      text += " " + values.emplace_back(take_value(argument));
    const ArgumentList equivalent = translate_foreign_option(*option, values);
    if (equivalent.empty()) options_.ignored_options.push_back(text);
    unparsed_.prepend_range(equivalent);
  }

  void expand_program_file(const std::string& path) {
    if (std::exchange(has_program_file_, true)) {
      fail(ErrorClass::arg, "-configfile or --app occurs twice; expected one file of programs");
    }
    const std::string source = "the file of programs " + path;
    ArgumentList arguments = parse_program_file(read_user_file(path, source), source);
    // Options after the file's name apply like those before it.
    const bool has_more_programs = !unparsed_.empty() && unparsed_.front() == ":";
    unparsed_.insert_range(has_more_programs ? unparsed_.begin() : unparsed_.end(), arguments);
  }

  // Moves the leading options from `unparsed_` into CLI11's format: two dashes before a long name,
  // and one value per option.
  ArgumentList extract_options() {
    ArgumentList normalized;
    while (!unparsed_.empty() && unparsed_.front().starts_with('-')) {
      const std::string argument = take_value("");
      if (argument == "--") break;
      std::string name = argument.substr(argument.starts_with("--") ? 2 : 1);
      std::optional<std::string> value;
      if (const std::size_t equals = name.find('='); equals != std::string::npos) {
        value = name.substr(equals + 1);
        name.erase(equals);
      } else if (name.starts_with('n') && os::parse_int(name.substr(1))) {
        value = name.substr(1);
        name = "n";
      }
      const std::string dashed_name = (name.size() == 1 ? "-" : "--") + name;
      const CLI::Option* option = app_.get_option_no_throw(dashed_name);
      if (!option) {
        handle_foreign_option(argument, name, value);
      } else if (option->get_items_expected_max() == 0) {
        if (value && name != "report") fail(ErrorClass::arg, "{} takes no value", dashed_name);
        normalized.push_back(value ? dashed_name + "=" + *value : dashed_name);
      } else {
        if (!value) value = take_value(argument);
        if (name.ends_with("env") && !value->contains('='))
          *value += "=" + take_value(argument + " " + *value);
        if (option->check_lname("configfile")) {
          expand_program_file(*value);
        } else {
          normalized.append_range(ArgumentList{dashed_name, *value});
        }
      }
    }
    return normalized;
  }

  // Returns whether another program follows.
  bool parse_program() {
    program_ = {};
    ArgumentList options = extract_options();
    // The first line of a file may have only options.
    if (has_program_file_ && options_.programs.empty() && !unparsed_.empty() &&
        unparsed_.front() == ":") {
      unparsed_.pop_front();
      options.append_range(extract_options());
    }
    app_.parse(ArgumentList(options.rbegin(), options.rend()));
    // The environment must not override an earlier option.
    for (const char* name : {"--timeout", "--usize"}) app_.get_option(name)->envname("");
    const auto end = std::ranges::find(unparsed_, ":");
    if (end == unparsed_.begin()) fail(ErrorClass::arg, "no program to run; see mpiexec --help");
    program_.command.assign(unparsed_.begin(), end);
    options_.programs.push_back(program_);
    options_.command_line.append_range(options);
    options_.command_line.append_range(ArgumentList{"--", program_.command[0]});
    if (end == unparsed_.end()) return false;
    options_.command_line.emplace_back(":");
    unparsed_.erase(unparsed_.begin(), end + 1);
    return true;
  }

  // One list of hosts serves the whole job, wherever it stands.
  void share_common_hosts() {
    std::set<std::string> lists;
    for (const Program& program : options_.programs) {
      if (program.hosts) lists.insert(*program.hosts);
    }
    if (lists.size() != 1) return;
    options_.hosts = *lists.begin();
    for (Program& program : options_.programs) program.hosts.reset();
  }

  CLI::App app_{"Starts the ranks of an MPI job.", "mpiexec"};
  std::deque<std::string> unparsed_;
  bool has_program_file_ = false;
  Options options_;
  Program program_;
  ArgumentList global_variables_;
  std::optional<ArgumentList> global_inherited_names_;
  std::string global_directory_;
};

}  // namespace

std::string find_variable_value(const Program& program, const std::string& name) {
  const auto found = std::ranges::find_last_if(program.variables, [&](const std::string& variable) {
    return variable.starts_with(name + "=");
  });
  if (!found.empty()) return found.front().substr(name.size() + 1);
  const bool is_inherited =
      !program.inherited_names || std::ranges::contains(*program.inherited_names, name);
  return is_inherited ? os::get_environment_variable(name.c_str()) : "";
}

bool is_setting_enabled(const Program& program, const std::string& name) {
  const Setting& setting = get_setting(name);
  const std::string value = find_variable_value(program, name);
  return (value.empty() ? setting.default_value : setting.normalize_value(value)) == "1";
}

int parse_count(std::string_view option, std::string_view text) {
  const int count = os::parse_int(text).value_or(0);
  if (count < 1 || count > max_rank_count) {
    fail(ErrorClass::arg, "{} is \"{}\"; expected a number from 1 to {}", option, text,
         max_rank_count);
  }
  return count;
}

std::optional<Options> parse_options(const ArgumentList& arguments) {
  return OptionParser().parse(arguments);
}

}  // namespace dunlin::mpiexec
