// Terminates a process that loads MPI libraries of two ABIs. Their functions have the same names,
// so handles of one would reach the other.
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "base/format.hpp"

namespace dunlin::abi {
namespace {

struct LoadedLibrary {
  std::string_view soname;
  const char* path = nullptr;
};

std::string_view read_soname(const dl_phdr_info& object) {
  ElfW(Addr) strings = 0;
  const ElfW(Dyn)* soname = nullptr;
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
      if (entry->d_tag == DT_SONAME) soname = entry;
    }
  }
  // The loader has relocated `strings`, unless the segment is read-only, as the vDSO's is.
  if (!soname || strings < object.dlpi_addr) return {};
  return reinterpret_cast<const char*>(strings + soname->d_un.d_val);
}

int check_library(dl_phdr_info* object, std::size_t /*size*/, void* state) {
  std::string_view soname = read_soname(*object);
  if (soname == "libmpich.so.12") soname = "libmpi.so.12";
  if (!soname.starts_with("libmpi.so.") && !soname.starts_with("libmpi_abi.so.")) return 0;
  LoadedLibrary& first = *static_cast<LoadedLibrary*>(state);
  if (!first.path) first = {soname, object->dlpi_name};
  if (first.soname == soname) return 0;
  const std::string message = format_text(
      "dunlin: this process has loaded two MPI libraries with different ABIs, {} ({}) and {} ({}); "
      "build the program and all its libraries against one MPI\n",
      first.soname, first.path, soname, object->dlpi_name);
  std::fputs(message.c_str(), stderr);
  std::_Exit(1);
}

[[gnu::constructor]] void check_single_abi() {
  LoadedLibrary first;
  dl_iterate_phdr(check_library, &first);
}

}  // namespace
}  // namespace dunlin::abi
