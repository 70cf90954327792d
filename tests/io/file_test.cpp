#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "support/mpi_test.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

using testing::ElementsAre;
using Ints = std::vector<int>;

int get_count(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

// Each test has a new, empty file, open on all ranks.
class FileTest : public testing::Test {
 protected:
  void SetUp() override {
    int job = getpid();
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    path = testing::TempDir() + "dunlin-file-test-" + std::to_string(job);
    EXPECT_OK(open(path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                   file));
  }
  void TearDown() override {
    EXPECT_OK(MPI_File_close(&file));
    EXPECT_NE(access(path.c_str(), F_OK), 0);
  }

  static int open(const std::string& name, int mode, MPI_File& handle) {
    return MPI_File_open(MPI_COMM_WORLD, name.c_str(), mode, MPI_INFO_NULL, &handle);
  }

  // Frees `filetype` if it is derived.
  void set_view(MPI_Offset displacement, MPI_Datatype filetype, const char* datarep = "native",
                MPI_Datatype etype = MPI_INT) {
    MPI_Type_commit(&filetype);
    EXPECT_OK(MPI_File_set_view(file, displacement, etype, filetype, datarep, MPI_INFO_NULL));
    if (filetype != etype) MPI_Type_free(&filetype);
  }

  // Rank r sees ints r, r + ranks, and so on.
  void set_cyclic_view() {
    MPI_Datatype cyclic_type;
    MPI_Type_create_resized(MPI_INT, 0, rank_count * 4L, &cyclic_type);
    set_view(rank * 4L, cyclic_type);
  }

  int set_hint(const char* key, int value) const {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, std::to_string(value).c_str());
    const int code = MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    return code;
  }

  // The whole file, read without MPI.
  template <class T = int>
  std::vector<T> read_file_contents() const {
    MPI_Barrier(MPI_COMM_WORLD);
    std::ifstream in(path, std::ios::binary | std::ios::ate);
    std::vector<T> values(in.tellg() / sizeof(T));
    in.seekg(0).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
    MPI_Barrier(MPI_COMM_WORLD);
    return values;
  }

  void write_file_contents(const Ints& values) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
      std::ofstream(path, std::ios::binary)
          .write(reinterpret_cast<const char*>(values.data()), values.size() * 4);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  const int rank = get_world_rank();
  const int rank_count = get_world_size();
  std::string path;
  MPI_File file = MPI_FILE_NULL;
  MPI_Status status{};
};

// Every access function, called with a file, an offset that it may ignore, and two ints.
using Call = std::function<int(MPI_File, MPI_Offset, int*, MPI_Status*)>;

template <class Function, class... Last>
int call_access_function(Function function, MPI_File file, MPI_Offset offset, int* data,
                         Last... last) {
  if constexpr (std::is_invocable_v<Function, MPI_File, int*, int, MPI_Datatype, Last...>) {
    return function(file, data, 2, MPI_INT, last...);
  } else {
    return function(file, offset, data, 2, MPI_INT, last...);
  }
}

template <class Function>
Call wrap_blocking(Function function) {
  return [=](MPI_File file, MPI_Offset offset, int* data, MPI_Status* status) {
    return call_access_function(function, file, offset, data, status);
  };
}

template <class Function>
Call wrap_nonblocking(Function function) {
  return [=](MPI_File file, MPI_Offset offset, int* data, MPI_Status* status) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_OK(call_access_function(function, file, offset, data, &request));
    return MPI_Wait(&request, status);
  };
}

template <class Begin, class End>
Call wrap_split(Begin begin, End end) {
  return [=](MPI_File file, MPI_Offset offset, int* data, MPI_Status* status) {
    EXPECT_OK(call_access_function(begin, file, offset, data));
    return end(file, data, status);
  };
}

// Each call moves the next two ints of the view, which hold their own offsets in the file.
void run_calls(MPI_File file, const std::vector<Call>& calls, bool is_read,
               const std::function<int(int)>& get_value) {
  for (int i = 0; i < std::ssize(calls); ++i) {
    const Ints expected{get_value(2 * i), get_value(2 * i + 1)};
    Ints data = is_read ? Ints(2) : expected;
    MPI_Status status;
    EXPECT_OK(calls[i](file, 2L * i, data.data(), &status)) << "call " << i;
    EXPECT_EQ(get_count(status), 2) << "call " << i;
    EXPECT_EQ(data, expected) << "call " << i;
  }
}

Ints make_sequence(int count) {
  Ints values(count);
  std::ranges::iota(values, 0);
  return values;
}

TEST_F(FileTest, EveryFormWithAnIndividualPointerOrAnOffset) {
  const std::vector<Call> writes{
      wrap_blocking(MPI_File_write),
      wrap_blocking(MPI_File_write_c),
      wrap_blocking(MPI_File_write_all),
      wrap_blocking(MPI_File_write_all_c),
      wrap_nonblocking(MPI_File_iwrite),
      wrap_nonblocking(MPI_File_iwrite_c),
      wrap_nonblocking(MPI_File_iwrite_all),
      wrap_nonblocking(MPI_File_iwrite_all_c),
      wrap_split(MPI_File_write_all_begin, MPI_File_write_all_end),
      wrap_split(MPI_File_write_all_begin_c, MPI_File_write_all_end),
      wrap_blocking(MPI_File_write_at),
      wrap_blocking(MPI_File_write_at_c),
      wrap_blocking(MPI_File_write_at_all),
      wrap_blocking(MPI_File_write_at_all_c),
      wrap_nonblocking(MPI_File_iwrite_at),
      wrap_nonblocking(MPI_File_iwrite_at_c),
      wrap_nonblocking(MPI_File_iwrite_at_all),
      wrap_nonblocking(MPI_File_iwrite_at_all_c),
      wrap_split(MPI_File_write_at_all_begin, MPI_File_write_at_all_end),
      wrap_split(MPI_File_write_at_all_begin_c, MPI_File_write_at_all_end)};
  const std::vector<Call> reads{wrap_blocking(MPI_File_read),
                                wrap_blocking(MPI_File_read_c),
                                wrap_blocking(MPI_File_read_all),
                                wrap_blocking(MPI_File_read_all_c),
                                wrap_nonblocking(MPI_File_iread),
                                wrap_nonblocking(MPI_File_iread_c),
                                wrap_nonblocking(MPI_File_iread_all),
                                wrap_nonblocking(MPI_File_iread_all_c),
                                wrap_split(MPI_File_read_all_begin, MPI_File_read_all_end),
                                wrap_split(MPI_File_read_all_begin_c, MPI_File_read_all_end),
                                wrap_blocking(MPI_File_read_at),
                                wrap_blocking(MPI_File_read_at_c),
                                wrap_blocking(MPI_File_read_at_all),
                                wrap_blocking(MPI_File_read_at_all_c),
                                wrap_nonblocking(MPI_File_iread_at),
                                wrap_nonblocking(MPI_File_iread_at_c),
                                wrap_nonblocking(MPI_File_iread_at_all),
                                wrap_nonblocking(MPI_File_iread_at_all_c),
                                wrap_split(MPI_File_read_at_all_begin, MPI_File_read_at_all_end),
                                wrap_split(MPI_File_read_at_all_begin_c, MPI_File_read_at_all_end)};
  const auto get_value = [&](int i) { return i * rank_count + rank; };
  set_cyclic_view();
  run_calls(file, writes, false, get_value);
  EXPECT_OK(MPI_File_sync(file));
  EXPECT_EQ(read_file_contents(), make_sequence(40 * rank_count));
  MPI_Offset position = 0;
  EXPECT_OK(MPI_File_get_position(file, &position));
  EXPECT_EQ(position, 20);
  EXPECT_OK(MPI_File_seek(file, -20, MPI_SEEK_CUR));
  run_calls(file, reads, true, get_value);
}

TEST_F(FileTest, OrderedFormsFollowTheRanks) {
  const auto get_value = [&](int i) { return (i / 2 * rank_count + rank) * 2 + i % 2; };
  set_view(0, MPI_INT);
  run_calls(file,
            {wrap_blocking(MPI_File_write_ordered), wrap_blocking(MPI_File_write_ordered_c),
             wrap_split(MPI_File_write_ordered_begin, MPI_File_write_ordered_end),
             wrap_split(MPI_File_write_ordered_begin_c, MPI_File_write_ordered_end)},
            false, get_value);
  EXPECT_EQ(read_file_contents(), make_sequence(8 * rank_count));
  EXPECT_OK(MPI_File_seek_shared(file, -8L * rank_count, MPI_SEEK_END));
  run_calls(file,
            {wrap_blocking(MPI_File_read_ordered), wrap_blocking(MPI_File_read_ordered_c),
             wrap_split(MPI_File_read_ordered_begin, MPI_File_read_ordered_end),
             wrap_split(MPI_File_read_ordered_begin_c, MPI_File_read_ordered_end)},
            true, get_value);
}

TEST_F(FileTest, SharedPointerAccessesAreDisjoint) {
  set_view(0, MPI_INT);
  run_calls(file,
            {wrap_blocking(MPI_File_write_shared), wrap_blocking(MPI_File_write_shared_c),
             wrap_nonblocking(MPI_File_iwrite_shared), wrap_nonblocking(MPI_File_iwrite_shared_c)},
            false, [&](int i) { return 8 * rank + i; });
  Ints values = read_file_contents();
  std::ranges::sort(values);
  EXPECT_EQ(values, make_sequence(8 * rank_count));
  MPI_Offset position = 0;
  EXPECT_OK(MPI_File_get_position_shared(file, &position));
  EXPECT_EQ(position, 8 * rank_count);

  EXPECT_OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
  Ints local_data(8);
  int* next = local_data.data();
  for (const Call& read :
       {wrap_blocking(MPI_File_read_shared), wrap_blocking(MPI_File_read_shared_c),
        wrap_nonblocking(MPI_File_iread_shared), wrap_nonblocking(MPI_File_iread_shared_c)}) {
    EXPECT_OK(read(file, 0, std::exchange(next, next + 2), &status));
  }
  MPI_Allgather(local_data.data(), 8, MPI_INT, values.data(), 8, MPI_INT, MPI_COMM_WORLD);
  std::ranges::sort(values);
  EXPECT_EQ(values, make_sequence(8 * rank_count));
}

// A tile of the file, whose blocks of ints are assigned at random to a rank or to none.
struct RandomFileLayout {
  RandomFileLayout(unsigned seed, int rank, int rank_count) {
    std::mt19937 random(seed);
    const int max_block_length = std::array{1, 5, 40, 3000}[seed % 4];
    const int owner_count = rank_count + (seed % 3 == 0);
    const bool is_regular = seed % 5 == 0;
    for (int block_index = 0, blocks = 1 + random() % (max_block_length > 99 ? 12 : 300);
         block_index < blocks; ++block_index) {
      const int length = is_regular ? max_block_length : 1 + random() % max_block_length;
      const int owner = is_regular ? block_index % owner_count : random() % owner_count;
      if (owner == rank) {
        starts.push_back(owners.size());
        lengths.push_back(length);
      }
      owners.insert(owners.end(), length, owner);
    }
  }

  MPI_Datatype make_filetype() const {
    MPI_Datatype blocks, tile;
    MPI_Type_indexed(starts.size(), lengths.data(), starts.data(), MPI_INT, &blocks);
    MPI_Type_create_resized(blocks, 0, owners.size() * 4, &tile);
    MPI_Type_free(&blocks);
    return tile;
  }

  Ints owners, starts, lengths;
};

TEST_F(FileTest, RandomViewsAccessOnlyTheirOwnBytes) {
  MPI_Datatype strided_type;
  MPI_Type_create_resized(MPI_INT, 0, 8, &strided_type);
  MPI_Type_commit(&strided_type);
  for (unsigned seed = 0; seed < 84; ++seed) {
    SCOPED_TRACE(seed);
    const RandomFileLayout layout(seed, rank, rank_count);
    const int step = 1 + seed / 2 % 2;
    const MPI_Datatype type = step == 1 ? MPI_INT : strided_type;
    const bool is_independent = seed % 7 == 0;
    Ints expected(3 + 3 * layout.owners.size(), -1);
    write_file_contents(expected);
    set_hint("cb_buffer_size", std::array{1001, 16384, 1 << 20}[seed / 3 % 3]);
    set_hint("cb_nodes", 1 + seed % 6);
    set_view(12, layout.make_filetype());

    Ints local_data;
    for (int element_index = 3; element_index < std::ssize(expected); ++element_index) {
      const int owner = layout.owners[(element_index - 3) % layout.owners.size()];
      if (owner < rank_count) expected[element_index] = element_index;
      if (owner != rank) continue;
      local_data.push_back(element_index);
      local_data.resize(local_data.size() + step - 1);
    }
    const int count = local_data.size() / step;
    const int half = count / 2;
    const auto write = is_independent ? MPI_File_write_at : MPI_File_write_at_all;
    EXPECT_OK(write(file, half, local_data.data() + half * step, count - half, type, &status));
    EXPECT_OK(write(file, 0, local_data.data(), half, type, &status));
    EXPECT_EQ(get_count(status), half);
    EXPECT_TRUE(read_file_contents() == expected);

    // The read extends beyond the end of the file.
    const int extra = count ? 50 : 0;
    local_data.resize(local_data.size() + extra * step);
    Ints read(local_data.size());
    EXPECT_OK((is_independent ? MPI_File_read : MPI_File_read_all)(file, read.data(), count + extra,
                                                                   type, &status));
    EXPECT_EQ(get_count(status), count);
    EXPECT_TRUE(read == local_data);
  }
  MPI_Type_free(&strided_type);
}

TEST_F(FileTest, AccessesMayExceedTheStagingBuffer) {
  constexpr int count = 150'000;
  for (const int block : {1, 1000}) {
    MPI_Datatype memory;
    MPI_Type_vector(count / block, block, block + 1, MPI_INT, &memory);
    MPI_Type_commit(&memory);
    Ints data(2 * count), read(2 * count);
    for (int i = 0; i < count; ++i) data[i + i / block] = rank * count + i;
    set_view(4L * rank * count, MPI_INT);
    EXPECT_OK(MPI_File_write(file, data.data(), 1, memory, &status));
    EXPECT_TRUE(read_file_contents() == make_sequence(rank_count * count));
    set_cyclic_view();
    EXPECT_OK(MPI_File_read(file, read.data(), 1, memory, &status));
    for (int i = 0; i < count; ++i) data[i + i / block] = rank + i * rank_count;
    EXPECT_TRUE(read == data);
    MPI_Type_free(&memory);
  }
}

TEST_F(FileTest, InterleavedIndependentWritesGrowTheFile) {
  constexpr int count = 50'000;
  Ints data(count);
  for (int i = 0; i < count; ++i) data[i] = i * rank_count + rank;
  set_cyclic_view();
  EXPECT_OK(MPI_File_write(file, data.data(), count, MPI_INT, &status));
  EXPECT_TRUE(read_file_contents() == make_sequence(count * rank_count));
}

TEST_F(FileTest, NonblockingCollectivesOverlap) {
  set_cyclic_view();
  set_hint("cb_buffer_size", 256);
  Ints data(4000);
  for (int i = 0; i < 4000; ++i) data[i] = i * rank_count + rank;
  std::array<MPI_Request, 4> requests{};
  for (int k = 0; k < 4; ++k) {
    MPI_File_iwrite_all(file, &data[k * 1000L], 1000, MPI_INT, &requests[k]);
  }
  EXPECT_OK(MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_TRUE(read_file_contents() == make_sequence(4000 * rank_count));
}

// Ranks 2i and 2i + 1 interleave within window i, and the other windows are empty for them.
TEST_F(FileTest, ARankSendsOnlyToTheAggregatorsOfItsWindows) {
  constexpr int count = 512;
  constexpr int window_bytes = 2 * count * 4;
  set_hint("cb_buffer_size", window_bytes);
  MPI_Datatype strided_type;
  MPI_Type_create_resized(MPI_INT, 0, 8, &strided_type);
  set_view(rank / 2 * window_bytes + rank % 2 * 4, strided_type);
  Ints data(count);
  for (int i = 0; i < count; ++i) data[i] = rank / 2 * 2 * count + 2 * i + rank % 2;
  const int paired_rank_count = rank_count - rank_count % 2;
  const bool is_paired = rank < paired_rank_count;
  Pvar slices("file_slices");
  EXPECT_OK(MPI_File_write_all(file, data.data(), is_paired ? count : 0, MPI_INT, &status));
  EXPECT_EQ(slices.read_and_reset(), is_paired ? 1U : 0U);
  EXPECT_TRUE(read_file_contents() == make_sequence(paired_rank_count * count));
}

TEST_F(FileTest, AReadMayOverlapItself) {
  write_file_contents(make_sequence(10));
  MPI_Datatype overlapping;
  MPI_Type_vector(3, 2, 1, MPI_INT, &overlapping);
  MPI_Type_commit(&overlapping);
  EXPECT_CLASS(MPI_File_set_view(file, 0, MPI_INT, overlapping, "native", MPI_INFO_NULL),
               MPI_ERR_IO);
  MPI_File reader;
  open(path, MPI_MODE_RDONLY, reader);
  EXPECT_OK(MPI_File_set_view(reader, 0, MPI_INT, overlapping, "native", MPI_INFO_NULL));
  Ints read(8);
  EXPECT_OK(MPI_File_read_all(reader, read.data(), 8, MPI_INT, &status));
  MPI_File_close(&reader);
  MPI_Type_free(&overlapping);
  EXPECT_THAT(read, ElementsAre(0, 1, 1, 2, 2, 3, 4, 5));
}

TEST_F(FileTest, AtomicAccessesDoNotInterleave) {
  int atomic = 0;
  EXPECT_OK(MPI_File_set_atomicity(file, 1));
  EXPECT_OK(MPI_File_get_atomicity(file, &atomic));
  EXPECT_EQ(atomic, 1);
  MPI_Datatype strided_type;
  MPI_Type_create_resized(MPI_INT, 0, 8, &strided_type);
  set_view(0, strided_type);
  for (int round = 0; round < 30; ++round) {
    Ints data(300, round * rank_count + rank);
    EXPECT_OK(MPI_File_write_at(file, 0, data.data(), 300, MPI_INT, &status));
    EXPECT_OK(MPI_File_read_at(file, 0, data.data(), 300, MPI_INT, &status));
    EXPECT_EQ(std::ranges::count(data, data[0]), 300);
  }
}

TEST_F(FileTest, ReportsItsSizeViewAndGroup) {
  MPI_Offset value = 0;
  EXPECT_OK(MPI_File_preallocate(file, 4000));
  EXPECT_OK(MPI_File_preallocate(file, 10));
  EXPECT_OK(MPI_File_get_size(file, &value));
  EXPECT_EQ(value, 4000);
  EXPECT_OK(MPI_File_set_size(file, 4L * (3 * rank_count + 1)));
  set_cyclic_view();
  EXPECT_OK(MPI_File_seek(file, 0, MPI_SEEK_END));
  MPI_File_get_position(file, &value);
  EXPECT_EQ(value, rank == 0 ? 4 : 3);
  EXPECT_OK(MPI_File_get_byte_offset(file, 5'000'000'000, &value));
  EXPECT_EQ(value, 4 * (5'000'000'000 * rank_count + rank));

  MPI_Datatype etype, filetype;
  std::array<char, MPI_MAX_DATAREP_STRING> datarep{};
  MPI_Aint extent = 0;
  EXPECT_OK(MPI_File_get_view(file, &value, &etype, &filetype, datarep.data()));
  EXPECT_OK(MPI_File_get_type_extent(file, filetype, &extent));
  EXPECT_EQ(value, 4 * rank);
  EXPECT_EQ(etype, MPI_INT);
  EXPECT_EQ(extent, 4 * rank_count);
  EXPECT_STREQ(datarep.data(), "native");
  EXPECT_OK(MPI_Type_free(&filetype));

  int number = 0;
  EXPECT_OK(MPI_File_get_amode(file, &number));
  EXPECT_EQ(number, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
  MPI_Group group;
  EXPECT_OK(MPI_File_get_group(file, &group));
  MPI_Group_rank(group, &number);
  EXPECT_EQ(number, rank);
  MPI_Group_free(&group);
}

TEST_F(FileTest, IsDeletedOnCloseFromAnotherDirectory) {
  const std::filesystem::path original_directory = std::filesystem::current_path();
  const std::filesystem::path scratch = path + ".scratch";
  std::filesystem::current_path(scratch.parent_path());
  MPI_File other;
  EXPECT_OK(
      open(scratch.filename(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, other));
  std::filesystem::current_path("/");
  EXPECT_OK(MPI_File_close(&other));
  std::filesystem::current_path(original_directory);
  EXPECT_FALSE(std::filesystem::exists(scratch));
}

TEST_F(FileTest, IgnoresPermissionsThatAreNotOctal) {
  const std::string name = path + ".python";
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "file_perm", "0o644");
  MPI_File other;
  EXPECT_OK(MPI_File_open(MPI_COMM_WORLD, name.c_str(),
                          MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints,
                          &other));
  EXPECT_EQ(std::filesystem::status(name).permissions(),
            std::filesystem::status(path).permissions());
  EXPECT_OK(MPI_File_close(&other));
  MPI_Info_free(&hints);
}

TEST_F(FileTest, ReportsTheEffectiveHints) {
  EXPECT_OK(set_hint("cb_nodes", 99));
  EXPECT_CLASS(set_hint("cb_nodes", 1 + rank), rank_count > 1 ? MPI_ERR_NOT_SAME : MPI_SUCCESS);
  MPI_Info info;
  EXPECT_OK(MPI_File_get_info(file, &info));
  const auto get_hint = [&](const char* key) {
    std::array<char, MPI_MAX_INFO_VAL> value{};
    int length = value.size(), found = 0;
    MPI_Info_get_string(info, key, &length, value.data(), &found);
    return std::string(value.data());
  };
  EXPECT_EQ(get_hint("cb_nodes"), std::to_string(rank_count));
  EXPECT_EQ(get_hint("filename"), path);

  MPI_File restricted_file;
  const std::string name = path + ".secret";
  MPI_Info_set(info, "file_perm", "0600");
  EXPECT_OK(MPI_File_open(MPI_COMM_WORLD, ("ufs:" + name).c_str(),
                          MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &restricted_file));
  struct stat file_status{};
  stat(name.c_str(), &file_status);
  EXPECT_EQ(file_status.st_mode & 0777, 0600U);
  MPI_File_close(&restricted_file);
  if (rank == 0) {
    EXPECT_OK(MPI_File_delete(name.c_str(), MPI_INFO_NULL));
    EXPECT_CLASS(MPI_File_delete(name.c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
  }
  MPI_Info_free(&info);
}

TEST_F(FileTest, SequentialViewStartsAtTheSharedPointer) {
  write_file_contents({7});
  MPI_File log;
  EXPECT_OK(open(path, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND, log));
  EXPECT_OK(
      MPI_File_set_view(log, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
  EXPECT_CLASS(MPI_File_write(log, &rank, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_OK(MPI_File_write_ordered(log, &rank, 1, MPI_INT, &status));
  MPI_File_close(&log);
  Ints expected = make_sequence(rank_count);
  expected.insert(expected.begin(), 7);
  EXPECT_EQ(read_file_contents(), expected);
}

TEST_F(FileTest, External32ScalesTheFiletype) {
  MPI_Datatype column;
  MPI_Type_vector(3, 1, rank_count, MPI_LONG, &column);
  set_view(4L * rank, column, "external32", MPI_LONG);
  MPI_Count extent = 0;
  EXPECT_OK(MPI_File_get_type_extent_c(file, MPI_LONG, &extent));
  EXPECT_EQ(extent, 4);
  const std::vector<long> data{rank, rank + rank_count, rank + 2L * rank_count};
  EXPECT_OK(MPI_File_write_all(file, data.data(), 3, MPI_LONG, &status));
  EXPECT_EQ(get_count(status, MPI_LONG), 3);
  Ints values = read_file_contents();
  for (int& value : values) value = __builtin_bswap32(value);
  EXPECT_EQ(values, make_sequence(3 * rank_count));
  std::vector<long> read(3);
  EXPECT_OK(MPI_File_read_at(file, 0, read.data(), 3, MPI_LONG, &status));
  EXPECT_EQ(read, data);
}

// Stores an int as a short. `state` holds what the functions return.
template <class Length, bool is_read>
int convert(void* memory, MPI_Datatype /*type*/, Length count, void* file, MPI_Offset position,
            void* state) {
  for (Length i = 0; i < count; ++i) {
    int& value = static_cast<int*>(memory)[position + i];
    short& stored_value = static_cast<short*>(file)[i];
    is_read ? value = stored_value : stored_value = value;
  }
  return *static_cast<int*>(state);
}

int get_short_extent(MPI_Datatype /*type*/, MPI_Aint* extent, void* /*state*/) {
  *extent = sizeof(short);
  return MPI_SUCCESS;
}

TEST_F(FileTest, UserRepresentationConverts) {
  static int return_code = MPI_SUCCESS;
  EXPECT_OK(MPI_Register_datarep("short", convert<int, true>, convert<int, false>, get_short_extent,
                                 &return_code));
  EXPECT_OK(MPI_Register_datarep_c("short_c", convert<MPI_Count, true>, convert<MPI_Count, false>,
                                   get_short_extent, &return_code));
  EXPECT_CLASS(MPI_Register_datarep("short", nullptr, nullptr, get_short_extent, nullptr),
               MPI_ERR_DUP_DATAREP);
  set_view(0, MPI_INT, "short");
  EXPECT_OK(MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, &status));
  EXPECT_THAT(read_file_contents<short>(), testing::ElementsAreArray(make_sequence(rank_count)));
  set_view(0, MPI_INT, "short_c");
  Ints read(rank_count + 2);
  EXPECT_OK(MPI_File_read(file, read.data(), read.size(), MPI_INT, &status));
  read.resize(get_count(status));
  EXPECT_EQ(read, make_sequence(rank_count));
  return_code = rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
  EXPECT_CLASS(MPI_File_write_all(file, &rank, 1, MPI_INT, &status), MPI_ERR_CONVERSION);
}

TEST_F(FileTest, OpeningFailsOnEveryRank) {
  MPI_File other;
  EXPECT_CLASS(open(rank == rank_count - 1 ? path + ".missing" : path, MPI_MODE_RDONLY, other),
               MPI_ERR_NO_SUCH_FILE);
  EXPECT_EQ(other, MPI_FILE_NULL);
  EXPECT_CLASS(open(path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, other),
               MPI_ERR_FILE_EXISTS);
  EXPECT_CLASS(open(testing::TempDir(), MPI_MODE_RDONLY, other), MPI_ERR_BAD_FILE);
  EXPECT_CLASS(open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE, other), MPI_ERR_AMODE);
  if (rank_count > 1) {
    EXPECT_CLASS(open(path, rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, other), MPI_ERR_NOT_SAME);
  }
  if (geteuid() != 0) {
    chmod(path.c_str(), 0);
    EXPECT_CLASS(open(path, MPI_MODE_RDONLY, other), MPI_ERR_ACCESS);
  }
}

TEST_F(FileTest, AFullDiskFailsOnEveryRank) {
  MPI_File full;
  EXPECT_OK(open("/dev/full", MPI_MODE_WRONLY, full));
  std::swap(file, full);
  set_cyclic_view();
  const Ints data(1000);
  EXPECT_CLASS(MPI_File_write_all(file, data.data(), 1000, MPI_INT, &status), MPI_ERR_NO_SPACE);
  EXPECT_CLASS(MPI_File_write_all(file, data.data(), rank == 0, MPI_INT, &status),
               MPI_ERR_NO_SPACE);
  MPI_Request request;
  EXPECT_OK(MPI_File_iwrite(file, data.data(), 1, MPI_INT, &request));
  EXPECT_CLASS(MPI_Wait(&request, &status), MPI_ERR_NO_SPACE);
  std::swap(file, full);
  EXPECT_OK(MPI_File_close(&full));
}

// The kernel truncates the first write at the limit; only the resumed write returns the error.
TEST_F(FileTest, AShortWriteIsNotASuccess) {
  const Ints data(1000);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit low{1000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &low);
  const int code = MPI_File_write(file, data.data(), 1000, MPI_INT, &status);
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_CLASS(code, MPI_ERR_IO);
}

TEST_F(FileTest, InvalidAccessesReturnTheirErrorClass) {
  int value = 0;
  set_view(0, MPI_INT);
  EXPECT_CLASS(MPI_File_read_at_all(file, rank == 0 ? -1 : 0, &value, 1, MPI_INT, &status),
               MPI_ERR_ARG);
  EXPECT_CLASS(MPI_File_write_at(file, INT64_MAX / 4, &value, 1, MPI_INT, &status), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_File_write(file, &value, 3, MPI_BYTE, &status), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_File_set_size(file, -1), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_File_read_all_end(file, &value, &status), MPI_ERR_IO);
  EXPECT_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
               MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL),
               MPI_ERR_UNSUPPORTED_DATAREP);
  EXPECT_CLASS(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
  MPI_File other;
  open(path, MPI_MODE_RDONLY, other);
  EXPECT_CLASS(MPI_File_write(other, &value, 1, MPI_INT, &status), MPI_ERR_READ_ONLY);
  MPI_File_close(&other);
}

Ints recorded_errors;
void record_error(MPI_File* /*file*/, int* code, ...) {
  recorded_errors.push_back(get_error_class(*code));
}

TEST_F(FileTest, NewFilesInheritTheNullFilesHandler) {
  MPI_Errhandler handler, found;
  EXPECT_OK(MPI_File_create_errhandler(record_error, &handler));
  EXPECT_OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
  MPI_File other;
  open(path + ".missing", MPI_MODE_RDONLY, other);
  open(path, MPI_MODE_RDONLY, other);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
  EXPECT_OK(MPI_File_get_errhandler(other, &found));
  EXPECT_EQ(found, handler);
  EXPECT_OK(MPI_File_call_errhandler(other, MPI_ERR_QUOTA));
  EXPECT_THAT(recorded_errors, ElementsAre(MPI_ERR_NO_SUCH_FILE, MPI_ERR_QUOTA));
  MPI_File_close(&other);
  MPI_Errhandler_free(&found);
  MPI_Errhandler_free(&handler);
}

TEST_F(FileTest, SyncWaitsForNoOtherRank) {
  if (rank == 0) {
    EXPECT_OK(MPI_File_write_at(file, 0, &rank_count, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_OK(MPI_File_sync(file));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  int value = 0;
  EXPECT_OK(MPI_File_read_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
  EXPECT_EQ(value, rank_count);
}

TEST_F(FileTest, RepresentationNamesIgnoreCase) {
  for (const auto& [name, expected] :
       {std::pair("NATIVE", 8), {"Internal", 8}, {"EXTERNAL32", 4}}) {
    set_view(0, MPI_INT, name);
    MPI_Aint extent = 0;
    EXPECT_OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    EXPECT_EQ(extent, expected) << name;
  }
}

TEST_F(FileTest, External32RejectsALongThatItWouldTruncate) {
  set_view(0, MPI_LONG, "external32", MPI_LONG);
  const long value = 1L << 40;
  EXPECT_CLASS(MPI_File_write_at(file, rank, &value, 1, MPI_LONG, MPI_STATUS_IGNORE),
               MPI_ERR_CONVERSION);
}

}  // namespace
}  // namespace dunlin::test
