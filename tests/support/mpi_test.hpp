// Support for tests that run under mpiexec. Every rank runs every test, in the same order, and
// MPI_COMM_WORLD and MPI_COMM_SELF return their errors.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <string>

namespace dunlin::test {

int get_world_rank();
int get_world_size();

int get_error_class(int error_code);
std::string get_error_message(int error_code);

}  // namespace dunlin::test

#define EXPECT_OK(call) EXPECT_EQ(::dunlin::test::get_error_message(call), "")
#define EXPECT_CLASS(call, error_class) \
  EXPECT_EQ(::dunlin::test::get_error_class(call), error_class)
