#include <cstdio>
#include <print>
#include <string_view>

#include "support/mpi_test.hpp"

namespace dunlin::test {

int get_world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int get_world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

int get_error_class(int error_code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(error_code, &error_class);
  return error_class;
}

std::string get_error_message(int error_code) {
  if (error_code == MPI_SUCCESS) return "";
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(error_code, text, &length);
  return {text, static_cast<std::size_t>(length)};
}

namespace {

// Synchronizes the ranks between tests, and prints failures with their rank.
class RankListener : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::println(stderr, "rank {}, {}:{}: {}", get_world_rank(), result.file_name(),
                 result.line_number(), result.message());
  }
  void OnTestEnd(const testing::TestInfo& /*test*/) override { MPI_Barrier(MPI_COMM_WORLD); }
};

}  // namespace
}  // namespace dunlin::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const bool is_threaded = argc > 1 && std::string_view(argv[1]) == "--threads";
  int provided = 0;
  MPI_Init_thread(&argc, &argv, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (dunlin::test::get_world_rank() != 0)
    delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new dunlin::test::RankListener);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
