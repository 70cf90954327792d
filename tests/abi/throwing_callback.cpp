// `throwing_callback KIND`: a callback of that kind throws, and main must catch that. It is a
// program of its own because this has to work as the first exception of a process.
#include <mpi.h>

#include <string_view>

namespace {

struct TestException {};

void throw_from_handler(MPI_Comm* /*comm*/, int* /*code*/, ...) { throw TestException{}; }

void trigger_callback(std::string_view kind) {
  int value = 1;
  int result = 2;
  if (kind == "errhandler") {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_from_handler, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER);
  } else if (kind == "op") {
    MPI_Op op;
    MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { throw TestException{}; }, 1, &op);
    MPI_Allreduce(&value, &result, 1, MPI_INT, op, MPI_COMM_WORLD);
  } else {
    int key = 0;
    MPI_Comm copy;
    MPI_Comm_create_keyval(
        [](MPI_Comm, int, void*, void*, void*, int*) -> int { throw TestException{}; },
        MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &value);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int status = 1;
  try {
    trigger_callback(argv[1]);
  } catch (const TestException&) {
    status = 0;
  }
  MPI_Finalize();
  return status;
}
