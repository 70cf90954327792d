#pragma once

#include "support/mpi_test.hpp"

namespace dunlin::test {

// Reads a performance variable through MPI_T, counting from construction.
class Pvar {
 public:
  explicit Pvar(const char* name, int var_class = MPI_T_PVAR_CLASS_COUNTER) {
    int provided = 0, index = -1, count = 0;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    EXPECT_EQ(MPI_T_pvar_get_index(name, var_class, &index), MPI_SUCCESS) << name;
    MPI_T_pvar_session_create(&session_);
    MPI_T_pvar_handle_alloc(session_, index, nullptr, &handle_, &count);
    MPI_T_pvar_start(session_, handle_);
  }
  Pvar(const Pvar&) = delete;
  Pvar& operator=(const Pvar&) = delete;
  ~Pvar() {
    MPI_T_pvar_session_free(&session_);
    MPI_T_finalize();
  }

  // The count since the last call.
  unsigned long long read_and_reset() {
    unsigned long long value = 0;
    EXPECT_EQ(MPI_T_pvar_readreset(session_, handle_, &value), MPI_SUCCESS);
    return value;
  }

 private:
  MPI_T_pvar_session session_ = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle handle_ = MPI_T_PVAR_HANDLE_NULL;
};

}  // namespace dunlin::test
