#include "mpiexec/rank_identity.hpp"

#include <fcntl.h>

#include <filesystem>

#include "base/error.hpp"
#include "os/tcp.hpp"

namespace dunlin::mpiexec {

ArgumentList make_rank_variables(const RankIdentity& identity) {
  const std::pair<const char*, int> values[] = {{"PMI_RANK", identity.rank},
                                                {"PMI_SIZE", identity.size},
                                                {"MPI_LOCALRANKID", identity.local_rank},
                                                {"MPI_LOCALNRANKS", identity.local_size},
                                                {"OMPI_COMM_WORLD_RANK", identity.rank},
                                                {"OMPI_COMM_WORLD_SIZE", identity.size},
                                                {"OMPI_COMM_WORLD_LOCAL_RANK", identity.local_rank},
                                                {"OMPI_COMM_WORLD_LOCAL_SIZE", identity.local_size},
                                                {"OMPI_COMM_WORLD_NODE_RANK", identity.local_rank}};
  ArgumentList variables;
  for (const auto& [name, value] : values) variables.push_back(format_text("{}={}", name, value));
  return variables;
}

std::string expand_rank_pattern(std::string_view pattern, const RankIdentity& identity) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      text += pattern[i];
      continue;
    }
    switch (++i < pattern.size() ? pattern[i] : '\0') {
      case 'r':
        if (identity.job_index > 0) text += format_text("{}.", identity.job_index);
        text += std::to_string(identity.rank);
        break;
      case 'R':
        text += format_text("{:0{}}", identity.rank, std::to_string(identity.size).size());
        break;
      case 'g':
      case 'j':
        text += std::to_string(identity.job_index + (pattern[i] == 'j' ? 1 : 0));
        break;
      case 'h':
        text += os::get_host_name();
        break;
      case '%':
        text += '%';
        break;
      default:
        fail(ErrorClass::arg, R"(the pattern "{}" has "{}"; expected %r, %R, %g, %j, %h or %%)",
             pattern, pattern.substr(i - 1, 2));
    }
  }
  return text;
}

os::Fd open_output_file(const std::string& path, bool should_truncate) {
  std::error_code ignored;  // open reports it
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  os::Fd file(open(path.c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (should_truncate ? O_TRUNC : 0),
                   0666));
  if (file.get() < 0) fail_with_errno(ErrorClass::arg, "cannot create the output file " + path);
  return file;
}

}  // namespace dunlin::mpiexec
