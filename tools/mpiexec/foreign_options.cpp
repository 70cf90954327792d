#include "mpiexec/foreign_options.hpp"

#include <algorithm>
#include <format>

#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

using enum ForeignOption::Action;

constexpr ForeignOption foreign_options[] = {
    {"c", 1, translate, "-n", "{}"},
    {"perhost grr", 1, translate, "--ppn", "{}"},
    {"pernode", 0, translate, "--ppn", "1"},
    {"machine default-hostfile", 1, translate, "--hostfile", "{}"},
    {"bind-to-core", 0, translate, "--bind-to", "core"},
    {"bind-to-socket", 0, translate, "--bind-to", "package"},
    {"bind-to-none", 0, translate, "--bind-to", "none"},
    {"bycore", 0, translate, "--map-by", "core"},
    {"bysocket", 0, translate, "--map-by", "package"},
    {"byslot", 0, translate, "--map-by", "slot"},
    {"bynode rr", 0, translate, "--map-by", "node"},
    {"npersocket", 1, translate, "--map-by", "ppr:{}:package"},
    {"ppr", 1, translate, "--map-by", "ppr:{}"},
    {"nooversubscribe", 0, translate, "--map-by", ":nooversubscribe"},
    {"use-hwthread-cpus", 0, translate, "--map-by", ":hwtcpus"},
    {"display-map print-rank-map", 0, translate, "--report-bindings"},
    {"display", 1, translate, "--report-bindings"},
    {"output-directory", 1, translate, "--output-filename", "{}"},
    {"merge-stderr-to-stdout", 0, translate, "--output", "merge"},
    {"disable-auto-cleanup enable-recovery", 0, translate, "--with-ft", "ulfm"},

    {"mca gmca omca pmixmca gpmixmca prtemca", 2, ignore},
    {"bootstrap bootstrap-exec bootstrap-exec-args launcher-exec launch-agent rmk demux iface "
     "topolib localhost nameserver branch-count prefix personality am tune",
     1, ignore},
    {"noprefix novm q quiet v verbose prot silent-abort print-all-exitcodes ordered-output cleanup "
     "disable-hostname-propagation disable-x disable-recovery pmi-port leave-session-attached "
     "display-allocation get-stack-traces report-state-on-timeout norr",
     0, ignore},

    {"binding membind rankmap order-nodes cpu-bind envexcl genvexcl nolocal skip-launch-node "
     "hosts-group timestamp-output prepend-timestamp xml xml-file xterm enable-x preload-binary "
     "preload-files set-cwd-to-session-dir ompi-server report-uri report-pid dvm hnp debug tv gdb "
     "gtool aps continuous max-restarts do-not-launch index-argv-by-rank runtime-options soft arch",
     0, reject},
};

// The few MCA parameters that change what a job does.
ArgumentList translate_parameter(const std::string& name, const std::string& value) {
  if (name == "hwloc_base_binding_policy" || name == "hwloc_default_binding_policy") {
    return {"--bind-to", value};
  }
  if (name == "rmaps_base_mapping_policy" || name == "rmaps_default_mapping_policy") {
    return {"--map-by", value};
  }
  if (name == "mpi_ft_enable" && (value == "true" || value == "1")) return {"--with-ft", "ulfm"};
  ArgumentList arguments;
  if (name != "mca_base_env_list") return arguments;
  for (const std::string& variable : os::split_text(value, ";")) {
    arguments.append_range(ArgumentList{"-x", variable});
  }
  return arguments;
}

}  // namespace

const ForeignOption* find_foreign_option(std::string_view name) {
  const auto* found = std::ranges::find_if(foreign_options, [&](const ForeignOption& option) {
    return std::ranges::contains(os::split_text(option.names, " "), name);
  });
  return found == std::end(foreign_options) ? nullptr : found;
}

ArgumentList translate_foreign_option(const ForeignOption& option, const ArgumentList& values) {
  if (option.value_count == 2) return translate_parameter(values[0], values[1]);
  if (option.action == ignore) return {};
  ArgumentList arguments{std::string(option.option)};
  const std::string value = values.empty() ? "" : values[0];
  if (!option.value.empty())
    arguments.push_back(std::vformat(option.value, std::make_format_args(value)));
  return arguments;
}

}  // namespace dunlin::mpiexec
