#include "os/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace dunlin::os {

SharedLibrary::SharedLibrary(const char* file) : handle_(dlopen(file, RTLD_LAZY | RTLD_LOCAL)) {
  if (!handle_) fail(ErrorClass::other, "{}", dlerror());
}

void* SharedLibrary::find_symbol(const char* name, const char* version) const {
  void* found = version ? dlvsym(handle_, name, version) : dlsym(handle_, name);
  if (!found) fail(ErrorClass::other, "{}", dlerror());
  return found;
}

}  // namespace dunlin::os
