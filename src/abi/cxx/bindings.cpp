// The five symbols that a C++ program imports merely by including Open MPI 4's mpi.h, whose inline
// classes call them. An object of each class is a virtual table pointer and a handle.
#include "abi/common/callbacks.hpp"

namespace {

template <class Handle>
struct CxxObject {
  const void* const* virtual_functions;
  Handle handle;
};

using CxxUserFunction = void(const void*, void*, int, const CxxObject<MPI_Datatype>&);

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// The virtual table of MPI::Datatype, which the program defines.
[[gnu::weak]] extern const void* const _ZTVN3MPI8DatatypeE[];

// MPI::Comm is abstract, so a derived class sets the virtual table pointer.
void _ZN3MPI4CommC2Ev(void* self) {
  static_cast<CxxObject<MPI_Comm>*>(self)->handle = MPI_COMM_NULL;
}

void _ZN3MPI3Win4FreeEv(void* self) {
  MPI_Win_free(&static_cast<CxxObject<MPI_Win>*>(self)->handle);
}

void _ZN3MPI8Datatype4FreeEv(void* self) {
  MPI_Type_free(&static_cast<CxxObject<MPI_Datatype>*>(self)->handle);
}

void ompi_mpi_cxx_op_intercept(void* in, void* inout, const int* length, const MPI_Datatype* type,
                               void (*function)()) {
  constexpr int header_entry_count = 2;  // the offset to the top, and the type information
  const void* const* table = _ZTVN3MPI8DatatypeE;
  reinterpret_cast<CxxUserFunction*>(function)(
      in, inout, *length, {table ? table + header_entry_count : nullptr, *type});
}

// MPI::Op::Init calls this on the operation that it has just created.
void ompi_op_set_cxx_callback(MPI_Op handle, void (*function)()) {
  using namespace dunlin;
  const auto invoke = [](UserFunction::Pointer pointer, const void* in, void* inout, Count count,
                         const Datatype& type) {
    const int length = static_cast<int>(count);
    MPI_Datatype type_handle = dunlin::abi::Handles<Datatype>::from_index(type.get_index());
    const CallbackHandle temporary_handle(type);
    ompi_mpi_cxx_op_intercept(const_cast<void*>(in), inout, &length, &type_handle, pointer);
  };
  if (Op* op = dunlin::abi::find_object<Op>(handle)) op->set_user_function({invoke, function});
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
