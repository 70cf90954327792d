// An audit module for the dynamic loader (rtld-audit(7)). It resolves every search for an MPI
// library to Dunlin's of the same ABI, which overrides even a program's RPATH. It uses no C
// library: loading a second copy would cost each process a millisecond.
#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/syscall.h>

#include <array>
#include <initializer_list>

namespace {

struct Replacement {
  char requested_name[32];
  char dunlin_name[32];
};

constexpr Replacement replacements[] = {
    {"libmpi.so.12", "libmpi.so.12"},
    {"libmpich.so", "libmpi.so.12"},
    {"libmpich.so.12", "libmpi.so.12"},
    {"libmpifort.so.12", "libmpifort.so.12"},
    {"libmpichfort.so.12", "libmpifort.so.12"},
    {"libmpicxx.so.12", "libmpicxx.so.12"},
    {"libmpichcxx.so.12", "libmpicxx.so.12"},
    {"libmpi_abi.so", "libmpi_abi.so.1"},
    {"libmpi_abi.so.1", "libmpi_abi.so.1"},
    {"libmpi.so.40", "openmpi/libmpi.so.40"},
    {"libmpi_cxx.so.40", "openmpi/libmpi.so.40"},
    {"libmpi_mpifh.so.40", "openmpi/libmpi_mpifh.so.40"},
    {"libmpi_usempi_ignore_tkr.so.40", "openmpi/libmpi_mpifh.so.40"},
    {"libmpi_usempif08.so.40", "openmpi/libmpi_mpifh.so.40"},
};
#if defined(__x86_64__)
constexpr char system_directories[] = "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64";
#else
constexpr char system_directories[] = "/usr/local/lib:/usr/lib/aarch64-linux-gnu:/usr/lib64";
#endif
constexpr char module_name[] = "dunlin/redirect.so";

// Dunlin's library directory, followed by the last resolved name. The loader's lock guards it.
std::array<char, PATH_MAX> path;
std::size_t directory_length = 0;
const char* library_path = "";        // LD_LIBRARY_PATH
const char* loaded_soname = nullptr;  // of the first libmpi.so.* that was loaded

// What follows `prefix` in `text`, or null.
const char* skip_prefix(const char* text, const char* prefix) {
  for (; *prefix; ++prefix, ++text) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

bool is_equal(const char* a, const char* b) {
  const char* suffix = skip_prefix(a, b);
  return suffix && !*suffix;
}

const char* get_file_name(const char* name) {
  for (const char* character = name; *character; ++character) {
    if (*character == '/') name = character + 1;
  }
  return name;
}

void find_library_directory(const char* modules) {
  std::size_t length = 0;
  for (; *modules && length + sizeof(Replacement::dunlin_name) < path.size(); ++modules) {
    if (skip_prefix(modules, module_name)) {
      directory_length = length;
      return;
    }
    path[length] = *modules;
    length = *modules == ':' ? 0 : length + 1;
  }
}

bool does_file_exist(const char* name) {
#if defined(__x86_64__)
  long result = SYS_faccessat;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(long{AT_FDCWD}), "S"(name), "d"(0L)
               : "rcx", "r11", "memory");
#elif defined(__aarch64__)
  register long result asm("x0") = AT_FDCWD;
  register const char* name_register asm("x1") = name;
  register long mode asm("x2") = 0;
  register long number asm("x8") = SYS_faccessat;
  asm volatile("svc 0" : "+r"(result) : "r"(name_register), "r"(mode), "r"(number) : "memory");
#endif
  return result == 0;
}

// Whether the directory of `length` characters at `directory` has a file called `name`.
bool has_file(const char* directory, std::size_t length, const char* name) {
  std::array<char, PATH_MAX> file;
  if (length + sizeof(Replacement::requested_name) > file.size()) return false;
  for (std::size_t i = 0; i < length; ++i) file[i] = directory[i];
  file[length] = '/';
  while ((file[++length] = *name++)) {
  }
  return does_file_exist(file.data());
}

// Two ABIs have a libmpi.so. It means the one that the process already uses, or else the one that
// the loader would have found. Returns null if `directories` has no libmpi.so.
const char* find_soname_in(const char* directories) {
  for (std::size_t length = 0; *directories; directories += length + (directories[length] == ':')) {
    for (length = 0; directories[length] && directories[length] != ':';) ++length;
    if (!has_file(directories, length, "libmpi.so")) continue;
    return has_file(directories, length, "libmpi.so.40") ? "libmpi.so.40" : "libmpi.so.12";
  }
  return nullptr;
}

const char* select_soname(const char* name) {
  if (loaded_soname) return loaded_soname;
  if (const std::size_t length = get_file_name(name) - name) {
    return has_file(name, length, "libmpi.so.40") ? "libmpi.so.40" : "libmpi.so.12";
  }
  const char* soname = find_soname_in(library_path);
  if (!soname) soname = find_soname_in(system_directories);
  return soname ? soname : "libmpi.so.12";
}

[[gnu::constructor]] void read_environment(int /*argc*/, char** /*argv*/, char** environment) {
  for (; *environment; ++environment) {
    if (const char* modules = skip_prefix(*environment, "LD_AUDIT=")) {
      find_library_directory(modules);
    }
    if (const char* value = skip_prefix(*environment, "LD_LIBRARY_PATH=")) library_path = value;
  }
}

}  // namespace

#pragma GCC visibility push(default)

// Both callbacks are the same in every version, and on aarch64 the loader accepts only its own.
unsigned la_version(unsigned version) { return version; }

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned flag) {
  if (flag != LA_SER_ORIG || directory_length == 0) return const_cast<char*>(name);
  const char* file_name = get_file_name(name);
  if (is_equal(file_name, "libmpi.so")) file_name = select_soname(name);
  for (const Replacement& replacement : replacements) {
    // A full file name, such as libmpi.so.12.6.2, has a version suffix after the soname.
    const char* suffix = skip_prefix(file_name, replacement.requested_name);
    if (!suffix || (*suffix && (*suffix != '.' || suffix[-1] == 'o'))) continue;
    for (std::size_t i = 0; i < sizeof replacement.dunlin_name; ++i) {
      path[directory_length + i] = replacement.dunlin_name[i];
    }
    return path.data();
  }
  return const_cast<char*>(name);
}

unsigned la_objopen(link_map* map, Lmid_t /*lmid*/, uintptr_t* /*cookie*/) {
  for (const char* soname : {"libmpi.so.12", "libmpi.so.40"}) {
    if (!loaded_soname && skip_prefix(get_file_name(map->l_name), soname)) loaded_soname = soname;
  }
  return 0;
}

#pragma GCC visibility pop
