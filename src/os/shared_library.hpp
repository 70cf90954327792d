#pragma once

namespace dunlin::os {

// A library loaded with dlopen. It is never unloaded.
class SharedLibrary {
 public:
  // Fails, with the loader's reason, if it cannot be loaded.
  explicit SharedLibrary(const char* file);

  // Fails if the library has no symbol `name`. `version` selects one of a symbol's versions.
  template <class Function>
  Function* get_function(const char* name, const char* version = nullptr) const {
    return reinterpret_cast<Function*>(find_symbol(name, version));
  }

 private:
  void* find_symbol(const char* name, const char* version) const;

  void* handle_;
};

}  // namespace dunlin::os
