// Uses only functions of Python's stable ABI, from version 3.10 on, and finds them at run time.
#include "tool/source/python_stack.hpp"

#include <dlfcn.h>

#include "base/format.hpp"

namespace dunlin::tool {
namespace {

struct PythonApi {
  template <class Function>
  Function* find_function(const char* name) {
    void* address = dlsym(RTLD_DEFAULT, name);
    is_complete &= address != nullptr;
    return reinterpret_cast<Function*>(address);
  }

  bool is_complete = true;
  int (*is_initialized)() = find_function<int()>("Py_IsInitialized");
  void* (*get_thread_state)() = find_function<void*()>("PyGILState_GetThisThreadState");
  int (*acquire_gil)() = find_function<int()>("PyGILState_Ensure");
  void (*release_gil)(int) = find_function<void(int)>("PyGILState_Release");
  int (*disable_collector)() = find_function<int()>("PyGC_Disable");
  int (*enable_collector)() = find_function<int()>("PyGC_Enable");
  void (*fetch_error)(void**, void**,
                      void**) = find_function<void(void**, void**, void**)>("PyErr_Fetch");
  void (*restore_error)(void*, void*,
                        void*) = find_function<void(void*, void*, void*)>("PyErr_Restore");
  void* (*get_frame)() = find_function<void*()>("PyEval_GetFrame");
  int (*get_line_number)(void*) = find_function<int(void*)>("PyFrame_GetLineNumber");
  void* (*get_attribute)(void*, const char*) =
      find_function<void*(void*, const char*)>("PyObject_GetAttrString");
  const char* (*get_text)(void*, void*) =
      find_function<const char*(void*, void*)>("PyUnicode_AsUTF8AndSize");
  void (*release)(void*) = find_function<void(void*)>("Py_DecRef");
  void* none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
};

const PythonApi& get_python_api() {
  static const PythonApi api;
  return api;
}

std::string read_code_attribute(void* frame, const char* name) {
  const PythonApi& api = get_python_api();
  void* code = api.get_attribute(frame, "f_code");
  void* attribute = code ? api.get_attribute(code, name) : nullptr;
  const char* characters = attribute ? api.get_text(attribute, nullptr) : nullptr;
  std::string text = characters ? characters : "?";
  api.release(attribute);
  api.release(code);
  return text;
}

}  // namespace

bool is_python_thread() {
  const PythonApi& api = get_python_api();
  return api.is_complete && api.is_initialized() && api.get_thread_state();
}

std::vector<std::string> list_python_frames(std::size_t max_count) {
  if (!is_python_thread()) return {};
  const PythonApi& api = get_python_api();
  const int gil_state = api.acquire_gil();
  const bool was_collecting = api.disable_collector() != 0;  // a finalizer could call MPI
  void* error[3] = {};
  api.fetch_error(&error[0], &error[1], &error[2]);
  std::vector<std::string> frames;
  for (void* frame = api.get_frame(); frame && frame != api.none && frames.size() < max_count;) {
    const std::string path = read_code_attribute(frame, "co_filename");
    if (!path.contains("/mpi4py/") && !path.starts_with("<frozen ")) {
      frames.push_back(format_text("{} ({}:{})", read_code_attribute(frame, "co_name"),
                                   path.substr(path.rfind('/') + 1), api.get_line_number(frame)));
    }
    frame = api.get_attribute(frame, "f_back");
    api.release(frame);  // it is still executing
  }
  api.restore_error(error[0], error[1], error[2]);
  if (was_collecting) api.enable_collector();
  api.release_gil(gil_state);
  return frames;
}

}  // namespace dunlin::tool
