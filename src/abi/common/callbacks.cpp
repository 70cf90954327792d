#include "abi/common/callbacks.hpp"

namespace dunlin::abi {

AttributeView translate_attribute(const Keyval& key, AttributeView view) {
  static constexpr int host = MPI_PROC_NULL;
  static constexpr int io = MPI_ANY_SOURCE;
  static constexpr int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                    MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
  static constexpr int model = MPI_WIN_UNIFIED;
  const auto make_view = [](const int* value) {
    return AttributeView{const_cast<int*>(value), *value};
  };
  switch (key.get_id()) {
    case KeyvalId::host:
      return make_view(&host);
    case KeyvalId::io:
      return make_view(&io);
    case KeyvalId::lastusedcode:
      return make_view(get_last_used_class_address());
    case KeyvalId::win_create_flavor:
      return make_view(&flavors[view.fortran_value - 1]);
    case KeyvalId::win_model:
      return make_view(&model);
    default:
      return view;
  }
}

void check_callback_result(int code, const char* name) {
  if (code == MPI_SUCCESS) return;
  throw Error{ErrorClass::other, format_text("the program's {} returned an error", name), code};
}

api::GrequestFunctions wrap_grequest_functions(MPI_Grequest_query_function* query,
                                               MPI_Grequest_free_function* free,
                                               MPI_Grequest_cancel_function* cancel,
                                               void* extra_state) {
  return {[=](Status& status) {
            MPI_Status abi_status{};
            write_status(abi_status, status);
            const int code = query(extra_state, &abi_status);
            status = read_status(abi_status);
            check_callback_result(code, "query_fn");
          },
          [=] { check_callback_result(free(extra_state), "free_fn"); },
          [=](bool complete) {
            check_callback_result(cancel(extra_state, complete ? 1 : 0), "cancel_fn");
          }};
}

}  // namespace dunlin::abi
