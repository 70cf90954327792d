// Striping hints and stripe-aligned two-phase I/O, on the mock of Lustre.
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <vector>

#include "io/lustre_mock.hpp"
#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

using testing::Pair;
using HintList = std::vector<std::pair<const char*, const char*>>;

constexpr int create_mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR;
// Each rank's data in `expect_round_trip`.
constexpr int block_count = 300;
constexpr int block_length = 250;

class StripedFile : public testing::Test {
 protected:
  void SetUp() override {
    int job = getpid();
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    suffix = std::to_string(job) + testing::UnitTest::GetInstance()->current_test_info()->name();
    directory = testing::TempDir() + std::string(lustre_mock::directory_name) + suffix;
    if (rank == 0) std::filesystem::create_directory(directory);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  void TearDown() override {
    lustre_mock::is_striping_restricted = false;
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    if (rank == 0) std::filesystem::remove_all(directory);
  }

  // `name` is relative to `directory`, or absolute.
  int open_file(const std::string& name, int mode, const HintList& hints) {
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    MPI_Info info;
    MPI_Info_create(&info);
    for (const auto& [key, value] : hints) MPI_Info_set(info, key, value);
    path = directory / name;
    const int code = MPI_File_open(MPI_COMM_WORLD, path.c_str(), mode, info, &file);
    MPI_Info_free(&info);
    return code;
  }

  // The values of striping_factor and striping_unit; empty if absent.
  std::pair<std::string, std::string> get_striping() const {
    MPI_Info info;
    MPI_File_get_info(file, &info);
    const auto get_hint = [&](const char* key) {
      std::array<char, MPI_MAX_INFO_VAL> value{};
      int length = value.size(), found = 0;
      MPI_Info_get_string(info, key, &length, value.data(), &found);
      return std::string(value.data());
    };
    const std::pair striping(get_hint("striping_factor"), get_hint("striping_unit"));
    MPI_Info_free(&info);
    return striping;
  }

  // The ranks' blocks alternate from an unaligned offset on, and each int holds its index in the
  // file.
  void expect_round_trip(bool should_write = true) {
    constexpr int first_index = 17'001;
    MPI_Datatype filetype;
    MPI_Type_vector(block_count, block_length, block_length * rank_count, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    EXPECT_OK(MPI_File_set_view(file, 4L * (first_index + rank * block_length), MPI_INT, filetype,
                                "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    std::vector<int> expected(block_count * block_length), actual(expected.size());
    for (int i = 0; i < std::ssize(expected); ++i) {
      expected[i] =
          first_index + (i / block_length * rank_count + rank) * block_length + i % block_length;
    }
    if (should_write) {
      EXPECT_OK(MPI_File_write_at_all(file, 0, expected.data(), expected.size(), MPI_INT,
                                      MPI_STATUS_IGNORE));
    }
    EXPECT_OK(
        MPI_File_read_at_all(file, 0, actual.data(), actual.size(), MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_TRUE(actual == expected);

    std::vector<int> contents(first_index + rank_count * expected.size());
    std::ifstream(path, std::ios::binary)
        .read(reinterpret_cast<char*>(contents.data()), contents.size() * 4);
    for (int i = 0; i < std::ssize(contents); ++i) {
      if (contents[i] == (i < first_index ? 0 : i)) continue;
      ADD_FAILURE() << "int " << i << " of the file is " << contents[i];
      break;
    }
  }

  const int rank = get_world_rank();
  const int rank_count = get_world_size();
  std::string suffix;
  std::filesystem::path directory;
  std::filesystem::path path;
  MPI_File file = MPI_FILE_NULL;
};

TEST_F(StripedFile, ReportsTheActualStriping) {
  EXPECT_OK(open_file("default", create_mode, {}));
  EXPECT_THAT(get_striping(), Pair("1", "1048576"));
  EXPECT_OK(
      open_file("wide", create_mode, {{"striping_factor", "99"}, {"striping_unit", "131072"}}));
  EXPECT_THAT(get_striping(), Pair("4", "131072"));
  expect_round_trip();
  EXPECT_THAT(get_striping(), Pair("4", "131072"));
}

TEST_F(StripedFile, EachStripeHasOneWriter) {
  constexpr std::size_t stripe_bytes = 65536;
  // An aggregator holds three stripes in a round.
  EXPECT_OK(open_file(
      "file", create_mode,
      {{"striping_factor", "2"}, {"striping_unit", "65536"}, {"cb_buffer_size", "200000"}}));
  lustre_mock::writes.clear();
  expect_round_trip();
  if (rank_count == 1) return;
  std::set<std::size_t> targets;
  for (const auto& [offset, size] : lustre_mock::writes) {
    EXPECT_EQ(offset / stripe_bytes, (offset + size - 1) / stripe_bytes);
    targets.insert(offset / stripe_bytes % 2);
  }
  EXPECT_LE(targets.size(), 1U);
  int write_count = lustre_mock::writes.size();
  MPI_Allreduce(MPI_IN_PLACE, &write_count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  // The data begins in stripe 1.
  EXPECT_EQ(write_count, static_cast<int>((std::filesystem::file_size(path) - 1) / stripe_bytes));
}

TEST_F(StripedFile, AnExistingFileKeepsItsLayoutAndData) {
  EXPECT_OK(open_file("file", create_mode, {{"striping_factor", "2"}}));
  expect_round_trip();
  EXPECT_CLASS(open_file("file", create_mode, {{"striping_factor", "3"}}), MPI_ERR_FILE_EXISTS);
  EXPECT_OK(open_file("file", MPI_MODE_CREATE | MPI_MODE_RDWR, {{"striping_factor", "3"}}));
  EXPECT_THAT(get_striping(), Pair("2", "1048576"));
  expect_round_trip(false);
}

TEST_F(StripedFile, InvalidHintsLoseNoData) {
  for (const std::string value :
       {"0", "-1", "1000", "1M", "4294967296", "9223372036854775807", "99999999999999999999"}) {
    SCOPED_TRACE(value);
    EXPECT_OK(open_file(value, create_mode,
                        {{"striping_factor", value.c_str()},
                         {"striping_unit", value.c_str()},
                         {"cb_nodes", value.c_str()},
                         {"cb_buffer_size", value.c_str()}}));
    EXPECT_EQ(get_striping().second, "1048576");
    expect_round_trip();
  }
}

TEST_F(StripedFile, ARejectedLayoutFallsBackToTheDefault) {
  lustre_mock::is_striping_restricted = true;
  EXPECT_OK(open_file("file", create_mode, {{"striping_factor", "2"}}));
  expect_round_trip();
  EXPECT_THAT(get_striping(), Pair("1", "1048576"));
}

TEST_F(StripedFile, OtherFileSystemsIgnoreTheHints) {
  EXPECT_OK(open_file(std::filesystem::absolute(testing::TempDir() + "dunlin-unstriped" + suffix),
                      create_mode | MPI_MODE_DELETE_ON_CLOSE,
                      {{"striping_factor", "2"}, {"striping_unit", "65536"}}));
  EXPECT_THAT(get_striping(), Pair("", ""));
  expect_round_trip();
}

}  // namespace
}  // namespace dunlin::test
