// Built against Open MPI 4's header: a reduction operation of its C++ bindings.
#include <mpi.h>

namespace {

void add_type_size(const void* /*in*/, void* inout, int /*length*/, const MPI::Datatype& type) {
  *static_cast<int*>(inout) += type.Get_size();
}

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  MPI::Op op;
  op.Init(add_type_size, true);
  const int input = 0;
  int sum = 1;
  MPI_Reduce_local(&input, &sum, 1, MPI_INT, op);
  MPI::Datatype pair = MPI::Datatype(MPI_INT).Create_contiguous(2);
  pair.Free();
  const bool is_right = sum == 5 && MPI_Datatype(pair) == MPI_DATATYPE_NULL && MPI_Comm(MPI::Intracomm()) == MPI_COMM_NULL;
  MPI_Finalize();
  return is_right ? 0 : 1;
}
