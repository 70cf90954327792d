#include "tool/source/call_stack.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <array>
#include <climits>
#include <unordered_map>

#include "base/format.hpp"
#include "base/per_thread.hpp"
#include "tool/source/python_stack.hpp"

namespace dunlin::tool {
namespace {

constexpr std::size_t max_frame_count = 16;
// Most of the frames beyond these are the interpreter's.
constexpr std::size_t max_frame_count_under_python = 5;

struct CodeAddress {
  std::string location;
  bool is_in_fortran_bindings = false;
};

// The report asks at every call, and dladdr searches symbols.
const CodeAddress& resolve_address(std::uintptr_t address) {
  const auto [entry, is_new] =
      PerThread<std::unordered_map<std::uintptr_t, CodeAddress>>::get().try_emplace(address);
  Dl_info symbol{};
  void* module = nullptr;
  if (!is_new || !dladdr1(reinterpret_cast<void*>(address), &symbol, &module, RTLD_DL_LINKMAP))
    return entry->second;
  const auto& map = *static_cast<const link_map*>(module);
  std::array<char, PATH_MAX> path{};
  if (!realpath(*map.l_name ? map.l_name : "/proc/self/exe", path.data())) return entry->second;
  const std::string_view name = std::strrchr(path.data(), '/') + 1;
  return entry->second = {format_text("{}+{:#x}", path.data(), address - map.l_addr),
                          name.starts_with("libmpifort.") || name.starts_with("libmpichfort.") ||
                              name.starts_with("libmpi_mpifh.") ||
                              name.starts_with("libmpi_usempi")};
}

// From `return_address` on, or from the interrupted instruction if that is null.
std::vector<std::string> list_native_frames(const void* return_address, std::size_t max_count) {
  struct Search {
    std::uintptr_t first_address;
    std::size_t max_count;
    bool is_past_start = false;
    std::vector<std::string> locations;
  } search{reinterpret_cast<std::uintptr_t>(return_address), max_count};
  const auto visit_frame = [](_Unwind_Context* frame, void* state) {
    Search& search = *static_cast<Search*>(state);
    int is_interrupted = 0;
    const std::uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
    search.is_past_start |=
        search.first_address ? address == search.first_address : is_interrupted != 0;
    if (!search.is_past_start) return _URC_NO_REASON;
    const CodeAddress& code = resolve_address(is_interrupted ? address : address - 1);
    if (!code.is_in_fortran_bindings && !code.location.empty())
      search.locations.push_back(code.location);
    return search.locations.size() < search.max_count ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit_frame, &search);
  return std::move(search.locations);
}

std::vector<std::string> list_python_locations(std::size_t max_count) {
  std::vector<std::string> frames = list_python_frames(max_count);
  for (std::string& frame : frames) {
    std::ranges::replace_if(frame, [](unsigned char character) { return character < ' '; }, ' ');
    frame.insert(0, "=");
  }
  return frames;
}

}  // namespace

std::string get_call_location(const void* return_address) {
  std::vector<std::string> frames = list_python_locations(1);
  if (!frames.empty()) return std::move(frames[0]);
  const CodeAddress& code = resolve_address(reinterpret_cast<std::uintptr_t>(return_address) - 1);
  if (code.is_in_fortran_bindings) frames = list_native_frames(return_address, 1);
  return frames.empty() ? code.location : frames[0];
}

std::vector<std::string> list_call_stack(const void* return_address) {
  const std::vector<std::string> frames = list_python_locations(max_frame_count);
  return frames.empty() ? list_native_frames(return_address, max_frame_count) : frames;
}

std::vector<std::string> list_interrupted_stack() {
  std::vector<std::string> frames = list_native_frames(
      nullptr, is_python_thread() ? max_frame_count_under_python : max_frame_count);
  frames.append_range(list_python_locations(max_frame_count));
  return frames;
}

}  // namespace dunlin::tool
