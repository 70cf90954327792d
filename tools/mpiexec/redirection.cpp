#include "mpiexec/redirection.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "os/fd.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

using Environment = std::vector<std::string>;

// Empty for anything but a dynamically linked program.
struct Linkage {
  std::vector<std::string> needed;
  std::string rpath;
  std::string runpath;
};

template <class T>
std::vector<T> read_array(const os::Fd& file, std::size_t offset, std::size_t count) {
  constexpr std::size_t max_item_count = 4096;
  std::vector<T> items(std::min(count, max_item_count));
  const ssize_t bytes_read =
      pread(file.get(), items.data(), items.size() * sizeof(T), static_cast<off_t>(offset));
  items.resize(bytes_read > 0 ? bytes_read / sizeof(T) : 0);
  return items;
}

Linkage read_linkage(const std::string& path) {
  const os::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const auto header = read_array<Elf64_Ehdr>(file, 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG "\2", SELFMAG + 1) != 0) return {};
  const auto segments = read_array<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
  std::vector<Elf64_Dyn> entries;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    entries = read_array<Elf64_Dyn>(file, segment.p_offset, segment.p_filesz / sizeof(Elf64_Dyn));
  }
  std::size_t string_table_offset = 0;
  for (const Elf64_Dyn& entry : entries) {
    for (const Elf64_Phdr& segment : segments) {
      const std::size_t segment_offset = entry.d_un.d_ptr - segment.p_vaddr;
      if (entry.d_tag == DT_STRTAB && segment.p_type == PT_LOAD &&
          segment_offset < segment.p_filesz) {
        string_table_offset = segment.p_offset + segment_offset;
      }
    }
  }
  const auto read_string = [&](const Elf64_Dyn& entry) {
    const auto characters =
        read_array<char>(file, string_table_offset + entry.d_un.d_val, PATH_MAX);
    return std::string(characters.begin(), std::ranges::find(characters, '\0'));
  };
  Linkage linkage;
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NEEDED) linkage.needed.push_back(read_string(entry));
    if (entry.d_tag == DT_RPATH) linkage.rpath = read_string(entry);
    if (entry.d_tag == DT_RUNPATH) linkage.runpath = read_string(entry);
  }
  return linkage;
}

std::string* find_variable(Environment& environment, std::string_view prefix) {
  const auto found = std::ranges::find_if(
      environment, [&](const auto& variable) { return variable.starts_with(prefix); });
  return found == environment.end() ? nullptr : &*found;
}

// Adds `item` to a colon-separated list variable, unless it already contains `key`.
void append_to_list_variable(Environment& environment, std::string_view prefix,
                             std::string_view key, std::string_view item) {
  std::string* variable = find_variable(environment, prefix);
  if (!variable) {
    environment.push_back(format_text("{}{}", prefix, item));
  } else if (!variable->contains(key)) {
    *variable += format_text(":{}", item);
  }
}

// Whether the first `library` in `search_directories` is the same file as in `library_directory`.
bool resolves_to_dunlin(const std::string& library, std::string_view search_directories,
                        const std::string& library_directory) {
  struct stat dunlin_file{};
  struct stat found{};
  if (stat(format_text("{}/{}", library_directory, library).c_str(), &dunlin_file) != 0) {
    return false;
  }
  for (const std::string& directory : os::split_text(search_directories, ":")) {
    if (directory.contains('$')) return false;
    if (stat(format_text("{}/{}", directory, library).c_str(), &found) == 0) {
      return found.st_dev == dunlin_file.st_dev && found.st_ino == dunlin_file.st_ino;
    }
  }
  return false;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool loads_only_dunlin(const std::string& path, Environment& environment,
                       const std::string& library_directory) {
  constexpr std::string_view search_variable = "LD_LIBRARY_PATH=";
  const Linkage linkage = read_linkage(path);
  const std::string* search = find_variable(environment, search_variable);
  const std::string search_directories =
      format_text("{}:{}:{}", linkage.runpath.empty() ? linkage.rpath : "",
                  search ? search->substr(search_variable.size()) : "", linkage.runpath);
  bool has_mpi = false;
  bool has_other_libraries = false;  // which may load an MPI library of their own
  bool has_sanitizer = false;  // such a runtime needs more static TLS than an audited process has
  for (const std::string& library : linkage.needed) {
    if (library.starts_with("libmpi")) {
      if (!resolves_to_dunlin(library, search_directories, library_directory)) return false;
      has_mpi = true;
    } else if (library.contains("san.so")) {
      has_sanitizer = true;
    } else if (!starts_with_any(library,
                                {"ld-", "libc.", "libm.", "libdl.", "librt.", "libpthread.",
                                 "libgcc_s.", "libstdc++.", "libgfortran.", "libgomp."})) {
      has_other_libraries = true;
    }
  }
  return has_mpi && (has_sanitizer || !has_other_libraries);
}

// Reads the ranks' `environment`, which -genv may have changed, and not this process's.
bool is_redirect_enabled(Environment& environment) {
  constexpr std::string_view prefix = "DUNLIN_REDIRECT=";
  const std::string* variable = find_variable(environment, prefix);
  const std::string value = variable ? variable->substr(prefix.size()) : "";
  return value.empty() || get_setting("DUNLIN_REDIRECT").normalize_value(value) == "1";
}

std::string get_library_directory() {
  std::array<char, PATH_MAX> link{};
  const ssize_t length = readlink("/proc/self/exe", link.data(), link.size());
  std::string_view path(link.data(), std::max<ssize_t>(length, 0));
  for (int level = 0; level < 2; ++level) path = path.substr(0, path.rfind('/'));
  return format_text("{}/lib", path);
}

}  // namespace

void add_redirect_module(const std::string& path, const std::vector<std::string>& command,
                         Environment& environment) {
  const std::string library_directory = get_library_directory();
  if (!is_redirect_enabled(environment) ||
      loads_only_dunlin(path, environment, library_directory)) {
    return;
  }
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  if (starts_with_any(name, {"valgrind", "gdb", "lldb", "numactl", "taskset", "perf", "strace"})) {
    for (const std::string& argument : command) {
      if (loads_only_dunlin(argument, environment, library_directory)) return;
    }
  }
  // Under an audit module, glibc 2.36 frees memory at exit that it never allocated.
  if (name.starts_with("valgrind") && !find_variable(environment, "VALGRIND_OPTS=")) {
    environment.emplace_back("VALGRIND_OPTS=--run-libc-freeres=no");
  }
  add_audit_variables(environment);
}

void add_audit_variables(Environment& environment) {
  const std::string module = get_library_directory() + "/dunlin/redirect.so";
  if (access(module.c_str(), R_OK) != 0) return;
  append_to_list_variable(environment, "LD_AUDIT=", "dunlin/redirect.so", module);
  // With an audit module, the loader fixes the size of static TLS before it has seen the program's
  // libraries. Allocators such as jemalloc need more than the default reserve.
  append_to_list_variable(environment, "GLIBC_TUNABLES=", "optional_static_tls",
                          "glibc.rtld.optional_static_tls=16384");
}

}  // namespace dunlin::mpiexec
