#include <gmock/gmock.h>

#include <functional>

#include "handles.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

constexpr const char* no_any_tag = "mpi_assert_no_any_tag";
constexpr const char* strict_order = "mpi_assert_strict_persistent_collective_ordering";

std::string get_key(MPI_Info info, int index) {
  std::array<char, MPI_MAX_INFO_KEY + 1> key{};
  EXPECT_OK(MPI_Info_get_nthkey(info, index, key.data()));
  return key.data();
}

TEST(InfoObjects, KeepKeysInOrder) {
  const Info info{{"b", "1"}, {"a", "2"}, {"c", "3"}, {"b", "long value"}};
  EXPECT_OK(MPI_Info_delete(info, "a"));
  Info copy;
  EXPECT_OK(MPI_Info_dup(info, copy.get_address()));
  EXPECT_OK(MPI_Info_set(info, "c", "changed"));
  int count = 0;
  EXPECT_OK(MPI_Info_get_nkeys(copy, &count));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(get_key(copy, 0) + get_key(copy, 1), "bc");
  EXPECT_EQ(get_info_value(copy, "c"), "3");
}

TEST(InfoObjects, TruncateValuesToTheBufferSize) {
  const Info info{{"key", "abcdef"}};
  char text[8] = "-------";
  int length = 3, found = 0;
  EXPECT_OK(MPI_Info_get_string(info, "key", &length, text, &found));
  EXPECT_STREQ(text, "ab");
  EXPECT_EQ(length, 7);
  EXPECT_OK(MPI_Info_get(info, "key", 3, text, &found));
  EXPECT_STREQ(text, "abc");
  EXPECT_OK(MPI_Info_get_valuelen(info, "key", &length, &found));
  EXPECT_EQ(length, 6);
  EXPECT_OK(MPI_Info_get_valuelen(info, "other", &length, &found));
  EXPECT_FALSE(found);
}

TEST(InfoObjects, RejectInvalidKeysAndValues) {
  const Info info{{"key", "value"}};
  const std::string huge(2000, 'x');
  std::array<char, MPI_MAX_INFO_KEY + 1> key{};
  EXPECT_CLASS(MPI_Info_set(info, "", "1"), MPI_ERR_INFO_KEY);
  EXPECT_CLASS(MPI_Info_set(info, huge.c_str(), "1"), MPI_ERR_INFO_KEY);
  EXPECT_CLASS(MPI_Info_set(info, "key", huge.c_str()), MPI_ERR_INFO_VALUE);
  EXPECT_CLASS(MPI_Info_delete(info, "other"), MPI_ERR_INFO_NOKEY);
  EXPECT_CLASS(MPI_Info_get_nthkey(info, 1, key.data()), MPI_ERR_ARG);
}

TEST(InfoObjects, DescribeTheLaunch) {
  EXPECT_EQ(get_info_value(MPI_INFO_ENV, "maxprocs"), std::to_string(get_world_size()));
  EXPECT_THAT(get_info_value(MPI_INFO_ENV, "command").value_or(""),
              testing::HasSubstr("comm_test"));
  std::array<std::string, 3> arguments = {"solver", "-n", "4"};
  std::array argv = {arguments[0].data(), arguments[1].data(), arguments[2].data()};
  Info info;
  EXPECT_OK(MPI_Info_create_env(3, argv.data(), info.get_address()));
  EXPECT_EQ(get_info_value(info, "command"), "solver");
  EXPECT_EQ(get_info_value(info, "argv"), "-n 4");
}

// Each call that takes hints for a communicator. It returns its error code, and stores the new
// communicator in `result`.
using Setter = std::function<int(MPI_Comm parent, MPI_Info info, Comm& result)>;

std::vector<Setter> make_setters() {
  return {[](MPI_Comm parent, MPI_Info info, Comm& result) {
            MPI_Comm_dup(parent, result.get_address());
            return MPI_Comm_set_info(result, info);
          },
          [](MPI_Comm parent, MPI_Info info, Comm& result) {
            return MPI_Comm_dup_with_info(parent, info, result.get_address());
          },
          [](MPI_Comm parent, MPI_Info info, Comm& result) {
            MPI_Request request = MPI_REQUEST_NULL;
            EXPECT_OK(MPI_Comm_idup_with_info(parent, info, result.get_address(), &request));
            return MPI_Wait(&request, MPI_STATUS_IGNORE);
          },
          [](MPI_Comm parent, MPI_Info info, Comm& result) {
            return MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, info, result.get_address());
          },
          [](MPI_Comm parent, MPI_Info info, Comm& result) {
            Group local, remote;
            int inter = 0;
            MPI_Comm_group(parent, local.get_address());
            MPI_Comm_test_inter(parent, &inter);
            if (!inter) {
              return MPI_Comm_create_from_group(local, "hints", info, MPI_ERRORS_RETURN,
                                                result.get_address());
            }
            MPI_Comm_remote_group(parent, remote.get_address());
            return MPI_Intercomm_create_from_groups(local, 0, remote, 0, "hints", info,
                                                    MPI_ERRORS_RETURN, result.get_address());
          }};
}

// Tries every setter on the world and on an intercommunicator.
void for_each_call(MPI_Info info, const std::function<void(int code, const Comm& result)>& check) {
  const Comm inter = get_world_size() > 1 ? create_even_odd_intercomm() : Comm();
  Pvar reductions("hint_reductions");
  for (const MPI_Comm parent : {MPI_COMM_WORLD, static_cast<MPI_Comm>(inter)}) {
    if (parent == MPI_COMM_NULL) continue;
    for (const Setter& set : make_setters()) {
      Comm result;
      const int code = set(parent, info, result);
      EXPECT_EQ(reductions.read_and_reset(), 1U);
      if (code != MPI_SUCCESS || !result.is_null()) check(code, result);
    }
  }
}

TEST(Hints, TakeOneReductionEvenIfThereAreNone) {
  for_each_call(MPI_INFO_NULL, [](int code, const Comm& result) {
    EXPECT_OK(code);
    EXPECT_EQ(get_comm_hint(result, no_any_tag), "false");
    EXPECT_EQ(get_comm_hint(result, "mpi_memory_alloc_kinds"), "mpi,system");
  });
}

TEST(Hints, AssertionsMayDiffer) {
  const std::string own_value = get_world_rank() == 0 ? "true" : "false";
  const Info info{{no_any_tag, own_value},
                  {strict_order, get_world_rank() ? "true" : " true "},
                  {"mpi_assert_exact_length", "invalid"},
                  {"unknown_key", "value"}};
  for_each_call(info, [&](int code, const Comm& result) {
    EXPECT_OK(code);
    EXPECT_EQ(get_comm_hint(result, no_any_tag), own_value);
    EXPECT_EQ(get_comm_hint(result, strict_order), "true");
    EXPECT_EQ(get_comm_hint(result, "mpi_assert_exact_length"), "false");
    EXPECT_EQ(get_comm_hint(result, "unknown_key"), std::nullopt);
  });
}

TEST(Hints, ThatMustBeEqualFailEverywhereAndChangeNothing) {
  if (get_world_size() < 2) GTEST_SKIP();
  for (const auto& [name, value] : {std::pair{strict_order, "true"}, {"vci", "3"}}) {
    const char* key = name;
    const Info info{{no_any_tag, "true"},
                    {get_world_rank() == get_world_size() - 1 ? key : "other", value}};
    for_each_call(info, [&](int code, const Comm& result) {
      EXPECT_CLASS(code, MPI_ERR_NOT_SAME);
      EXPECT_THAT(get_error_message(code), testing::HasSubstr(key));
      if (!result.is_null()) {
        EXPECT_EQ(get_comm_hint(result, no_any_tag), "false");
      }
    });
  }
}

TEST(Hints, SelectAVciAndKeepMessagesInOrder) {
  Comm comm, copy;
  EXPECT_OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, Info{{"vci", "3"}}, comm.get_address()));
  EXPECT_EQ(get_comm_hint(comm, "vci"), "3");
  const Ints sent = make_sequence(4);
  std::array<MPI_Request, 4> requests{};
  for (const int i : sent) {
    MPI_Isend(&sent[i], 1, MPI_INT, (get_world_rank() + 1) % get_world_size(), 0, comm,
              &requests[i]);
    EXPECT_OK(MPI_Comm_set_info(
        comm, Info{{"vci", std::to_string(i)}, {no_any_tag, i % 2 ? "true" : "false"}}));
  }
  Ints received(4, -1);
  for (int& value : received) {
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
  }
  MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(get_comm_hint(comm, "vci"), "3");
  MPI_Comm_dup(comm, copy.get_address());
  EXPECT_EQ(get_comm_hint(copy, no_any_tag), "false");
}

TEST(Hints, AssertOnlySupportedKindsOfMemory) {
  constexpr const char* key = "mpi_assert_memory_alloc_kinds";
  Comm comm;
  MPI_Comm_dup_with_info(MPI_COMM_SELF, Info{{key, "system,unsupported_kind"}}, comm.get_address());
  EXPECT_EQ(get_comm_hint(comm, key), std::nullopt);
  MPI_Comm_set_info(comm, Info{{key, "mpi:alloc_mem,system"}});
  EXPECT_EQ(get_comm_hint(comm, key), "mpi:alloc_mem,system");
}

}  // namespace
}  // namespace dunlin::test
