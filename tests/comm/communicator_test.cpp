#include <algorithm>
#include <cstdlib>
#include <random>

#include "handles.hpp"

namespace dunlin::test {
namespace {

Ints get_world_ranks(MPI_Group group) {
  int size = 0;
  MPI_Group_size(group, &size);
  Ints ranks(size);
  EXPECT_OK(MPI_Group_translate_ranks(group, size, make_sequence(size).data(),
                                      Group(make_sequence(get_world_size())), ranks.data()));
  return ranks;
}

bool contains(const Ints& list, int value) {
  return std::count(list.begin(), list.end(), value) > 0;
}

Ints filter_ranks(Ints list, const Ints& other, bool keep_common) {
  std::erase_if(list, [&](int rank) { return contains(other, rank) != keep_common; });
  return list;
}

Ints make_random_ranks(std::mt19937& random) {
  Ints ranks = make_sequence(get_world_size());
  std::shuffle(ranks.begin(), ranks.end(), random);
  ranks.resize(random() % (ranks.size() + 1));
  return ranks;
}

int compare_comms(MPI_Comm a, MPI_Comm b) {
  int result = -1;
  EXPECT_OK(MPI_Comm_compare(a, b, &result));
  return result;
}

bool has_same_parity(int rank) { return rank % 2 == get_world_rank() % 2; }

TEST(Groups, MatchReferenceSetOperations) {
  std::mt19937 random(1);
  const Ints all = make_sequence(get_world_size());
  for (int round = 0; round < 200; ++round) {
    const Ints a = make_random_ranks(random), b = make_random_ranks(random);
    const Group first(a), second(b);
    Group union_group, intersection, difference, others;
    EXPECT_OK(MPI_Group_union(first, second, union_group.get_address()));
    EXPECT_OK(MPI_Group_intersection(first, second, intersection.get_address()));
    EXPECT_OK(MPI_Group_difference(first, second, difference.get_address()));
    EXPECT_OK(MPI_Group_excl(Group(all), int(a.size()), a.data(), others.get_address()));
    Ints expected_union = a;
    for (const int rank : filter_ranks(b, a, false)) expected_union.push_back(rank);
    EXPECT_EQ(get_world_ranks(union_group), expected_union);
    EXPECT_EQ(get_world_ranks(intersection), filter_ranks(a, b, true));
    EXPECT_EQ(get_world_ranks(difference), filter_ranks(a, b, false));
    EXPECT_EQ(get_world_ranks(others), filter_ranks(all, a, false));

    int result = -1, rank = -1;
    EXPECT_OK(MPI_Group_compare(first, second, &result));
    const bool similar = std::ranges::is_permutation(a, b);
    EXPECT_EQ(result, a == b ? MPI_IDENT : similar ? MPI_SIMILAR : MPI_UNEQUAL);
    EXPECT_OK(MPI_Group_rank(first, &rank));
    const auto position = std::ranges::find(a, get_world_rank());
    EXPECT_EQ(rank, position == a.end() ? MPI_UNDEFINED : position - a.begin());
    EXPECT_EQ(a.empty(), MPI_Group(first) == MPI_GROUP_EMPTY);
  }
}

TEST(Groups, TakeRangesInEitherDirection) {
  const Group world(make_sequence(get_world_size()));
  int descending_range[1][3] = {{get_world_size() - 1, 0, -2}};
  Group included, others;
  EXPECT_OK(MPI_Group_range_incl(world, 1, descending_range, included.get_address()));
  EXPECT_OK(MPI_Group_range_excl(world, 1, descending_range, others.get_address()));
  const Ints ascending_ranks =
      select_ranks([](int rank) { return rank % 2 != get_world_size() % 2; });
  EXPECT_EQ(get_world_ranks(included), Ints(ascending_ranks.rbegin(), ascending_ranks.rend()));
  EXPECT_EQ(get_world_ranks(others),
            filter_ranks(make_sequence(get_world_size()), ascending_ranks, false));
}

TEST(Groups, RejectInvalidRanks) {
  const Group world(make_sequence(get_world_size()));
  Group null_result;
  const int duplicates[] = {0, 0}, out_of_range = get_world_size(), null = MPI_PROC_NULL;
  int zero_stride[1][3] = {{0, 0, 0}}, oversized_range[1][3] = {{0, INT32_MAX, 1}}, translated = 0;
  EXPECT_CLASS(MPI_Group_incl(world, 2, duplicates, null_result.get_address()), MPI_ERR_RANK);
  EXPECT_CLASS(MPI_Group_excl(world, 1, &out_of_range, null_result.get_address()), MPI_ERR_RANK);
  EXPECT_CLASS(MPI_Group_range_incl(world, 1, zero_stride, null_result.get_address()), MPI_ERR_ARG);
  EXPECT_NE(MPI_Group_range_incl(world, 1, oversized_range, null_result.get_address()),
            MPI_SUCCESS);
  EXPECT_CLASS(MPI_Group_translate_ranks(world, 1, &out_of_range, world, &translated),
               MPI_ERR_RANK);
  EXPECT_OK(MPI_Group_translate_ranks(world, 1, &null, world, &translated));
  EXPECT_EQ(translated, MPI_PROC_NULL);
}

TEST(Duplicates, HaveSeparateContexts) {
  std::vector<Comm> comms(300);  // more than the first few leases hold
  std::vector<MPI_Request> requests(comms.size());
  const Ints values = make_sequence(static_cast<int>(comms.size()));
  for (const int i : values) {
    EXPECT_OK(MPI_Comm_dup(i % 7 == 6 ? comms[i - 1] : MPI_COMM_WORLD, comms[i].get_address()));
    MPI_Isend(&values[i], 1, MPI_INT, (get_world_rank() + 1) % get_world_size(), 0, comms[i],
              &requests[i]);
  }
  for (int i = static_cast<int>(comms.size()); i-- > 0;) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
    EXPECT_EQ(value, i);
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(compare_comms(comms[0], comms[0]), MPI_IDENT);
  EXPECT_EQ(compare_comms(comms[0], MPI_COMM_WORLD), MPI_CONGRUENT);
}

TEST(Duplicates, ScaleToAHundredThousand) {
  std::vector<Comm> comms(get_world_size() <= 2 ? 100'000 : 1000);
  for (Comm& comm : comms) ASSERT_EQ(MPI_Comm_dup(MPI_COMM_WORLD, comm.get_address()), MPI_SUCCESS);
  for (std::size_t i = 0; i < comms.size(); i += 997) {
    EXPECT_EQ(gather_peer_ranks(comms[i]), make_sequence(get_world_size()));
  }
}

TEST(Duplicates, MayBePendingWhileOthersAreCreated) {
  Comm parent, blocking;
  MPI_Comm_dup(MPI_COMM_WORLD, parent.get_address());
  std::vector<Comm> comms(100);
  std::vector<MPI_Request> requests(comms.size());
  for (std::size_t i = 0; i < comms.size(); ++i) {
    EXPECT_OK(i % 9 == 8 ? MPI_Comm_idup_with_info(parent, MPI_INFO_NULL, comms[i].get_address(),
                                                   &requests[i])
                         : MPI_Comm_idup(parent, comms[i].get_address(), &requests[i]));
  }
  EXPECT_OK(MPI_Comm_dup(parent, blocking.get_address()));
  EXPECT_OK(MPI_Comm_free(parent.get_address()));
  EXPECT_EQ(gather_peer_ranks(blocking), make_sequence(get_world_size()));
  EXPECT_OK(MPI_Waitall(int(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  for (const Comm& comm : comms) {
    EXPECT_EQ(gather_peer_ranks(comm), make_sequence(get_world_size()));
  }
}

TEST(Communicators, FinishPendingMessagesAfterTheyAreFreed) {
  Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, comm.get_address());
  const MPI_Comm stale = comm;
  const Ints sent(100'000, 5);
  Ints received(sent.size());
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(received.data(), static_cast<int>(sent.size()), MPI_INT, MPI_ANY_SOURCE, 0, comm,
            &requests[0]);
  MPI_Isend(sent.data(), static_cast<int>(sent.size()), MPI_INT,
            (get_world_rank() + 1) % get_world_size(), 0, comm, &requests[1]);
  EXPECT_OK(MPI_Comm_free(comm.get_address()));
  EXPECT_TRUE(comm.is_null());
  EXPECT_OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(received, sent);
  int size = 0;
  EXPECT_CLASS(MPI_Comm_size(stale, &size), MPI_ERR_COMM);
  MPI_Comm world = MPI_COMM_WORLD;
  EXPECT_CLASS(MPI_Comm_free(&world), MPI_ERR_COMM);
}

TEST(Communicators, HaveNamesThatAreNotInherited) {
  const auto get_name = [](MPI_Comm comm) {
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = -1;
    EXPECT_OK(MPI_Comm_get_name(comm, name.data(), &length));
    return std::string(name.data(), length);
  };
  EXPECT_EQ(get_name(MPI_COMM_WORLD), "MPI_COMM_WORLD");
  EXPECT_EQ(get_name(MPI_COMM_NULL), "MPI_COMM_NULL");
  Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, comm.get_address());
  EXPECT_EQ(get_name(comm), "");
  EXPECT_OK(MPI_Comm_set_name(comm, " halo  "));
  EXPECT_EQ(get_name(comm), " halo");
  MPI_Comm_set_name(comm, std::string(1000, 'x').c_str());
  EXPECT_EQ(get_name(comm), std::string(MPI_MAX_OBJECT_NAME - 1, 'x'));
}

TEST(Split, OrdersByKeyAndThenByRank) {
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    Ints colors(get_world_size()), keys(get_world_size());
    for (int& color : colors) {
      color = random() % 4 == 0 ? MPI_UNDEFINED : INT32_MAX - static_cast<int>(random() % 2);
    }
    for (int& key : keys) key = std::array{INT32_MIN, 0, INT32_MAX}[random() % 3];
    const int color = colors[get_world_rank()];
    Comm comm;
    EXPECT_OK(MPI_Comm_split(MPI_COMM_WORLD, color, keys[get_world_rank()], comm.get_address()));
    ASSERT_EQ(comm.is_null(), color == MPI_UNDEFINED);
    if (comm.is_null()) continue;
    Ints expected = select_ranks([&](int rank) { return colors[rank] == color; });
    std::ranges::stable_sort(expected, [&](int a, int b) { return keys[a] < keys[b]; });
    EXPECT_EQ(gather_peer_ranks(comm), expected);
  }
  Comm reversed, null_result;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -get_world_rank(), reversed.get_address());
  EXPECT_EQ(compare_comms(reversed, MPI_COMM_WORLD),
            get_world_size() > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
  EXPECT_CLASS(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, null_result.get_address()), MPI_ERR_ARG);
}

TEST(Create, TakesDisjointGroups) {
  const Ints half = select_ranks(has_same_parity);
  Comm comm, null_result, foreign;
  EXPECT_OK(MPI_Comm_create(MPI_COMM_WORLD, Group(half), comm.get_address()));
  EXPECT_EQ(gather_peer_ranks(comm), half);
  EXPECT_OK(MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, null_result.get_address()));
  EXPECT_TRUE(null_result.is_null());
  if (get_world_size() == 1) return;
  EXPECT_CLASS(MPI_Comm_create(comm, Group(make_sequence(get_world_size())), foreign.get_address()),
               MPI_ERR_GROUP);
}

TEST(Create, NeedsOnlyTheMembersOfAGroup) {
  std::mt19937 random(3);
  for (int round = 0; round < 30; ++round) {
    const Ints ranks = make_random_ranks(random);
    if (!contains(ranks, get_world_rank())) continue;
    Comm by_tag, by_string;
    EXPECT_OK(MPI_Comm_create_group(MPI_COMM_WORLD, Group(ranks), 4, by_tag.get_address()));
    EXPECT_OK(MPI_Comm_create_from_group(Group(ranks), "same", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                         by_string.get_address()));
    EXPECT_EQ(gather_peer_ranks(by_tag), ranks);
    EXPECT_EQ(gather_peer_ranks(by_string), ranks);
  }
}

// True with the synthetic topology that this directory's CMakeLists.txt sets.
bool uses_synthetic_topology() { return std::getenv("HWLOC_SYNTHETIC") != nullptr; }

Ints get_rank_block(int size) {
  return select_ranks([&](int rank) { return rank / size == get_world_rank() / size; });
}

TEST(SplitType, SharedGivesTheNode) {
  const char* per_node = std::getenv("DUNLIN_RANKS_PER_NODE");
  const Ints node = get_rank_block(per_node ? std::stoi(per_node) : get_world_size());
  Comm shared, guided, without_first;
  EXPECT_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -get_world_rank(),
                                MPI_INFO_NULL, shared.get_address()));
  EXPECT_EQ(gather_peer_ranks(shared), Ints(node.rbegin(), node.rend()));
  EXPECT_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0,
                                Info{{"mpi_hw_resource_type", "mpi_shared_memory"}},
                                guided.get_address()));
  EXPECT_EQ(gather_peer_ranks(guided), node);
  EXPECT_OK(MPI_Comm_split_type(MPI_COMM_WORLD,
                                get_world_rank() ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0,
                                MPI_INFO_NULL, without_first.get_address()));
  ASSERT_EQ(without_first.is_null(), get_world_rank() == 0);
  if (get_world_rank() > 0) {
    EXPECT_EQ(gather_peer_ranks(without_first), filter_ranks(node, {0}, false));
  }
}

TEST(SplitType, GuidedFollowsTheHardware) {
  Info hardware;
  EXPECT_OK(MPI_Get_hw_resource_info(hardware.get_address()));
  for (const auto& [type, size] : {std::pair{"hwloc://Package", 4},
                                   {"hwloc://NUMANode", 2},
                                   {"hwloc://Core", 1},
                                   {"invalid_type", 0}}) {
    Comm comm;
    EXPECT_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0,
                                  Info{{"mpi_hw_resource_type", type}}, comm.get_address()));
    EXPECT_EQ(!comm.is_null(), get_info_value(hardware, type) == "true") << type;
    if (uses_synthetic_topology() && size > 0) {
      EXPECT_EQ(gather_peer_ranks(comm), get_rank_block(size));
    }
  }
}

TEST(SplitType, UnguidedDescendsByStrictSubsets) {
  std::vector<Comm> levels;
  Ints sizes;
  for (MPI_Comm parent = MPI_COMM_WORLD;; parent = levels.back()) {
    const Info info{{"unrelated", "1"}};
    EXPECT_OK(MPI_Comm_split_type(parent, MPI_COMM_TYPE_HW_UNGUIDED, 0, info,
                                  levels.emplace_back().get_address()));
    if (levels.back().is_null()) break;
    sizes.push_back(get_comm_size(levels.back()));
    ASSERT_LT(sizes.back(), get_comm_size(parent));
    EXPECT_TRUE(get_info_value(info, "mpi_hw_resource_type").value_or("").starts_with("hwloc://"));
  }
  if (uses_synthetic_topology()) {
    EXPECT_EQ(sizes, (Ints{4, 2, 1}));
  }
}

class Intercomm : public testing::Test {
 protected:
  void SetUp() override {
    if (get_world_size() < 2) GTEST_SKIP();
  }
  const Ints local = select_ranks(has_same_parity);
  const Ints remote = filter_ranks(make_sequence(get_world_size()), local, false);
};

TEST_F(Intercomm, JoinsTwoGroups) {
  const Comm inter = create_even_odd_intercomm();
  EXPECT_EQ(gather_peer_ranks(inter), remote);
  Group local_group, remote_group;
  EXPECT_OK(MPI_Comm_group(inter, local_group.get_address()));
  EXPECT_OK(MPI_Comm_remote_group(inter, remote_group.get_address()));
  EXPECT_EQ(get_world_ranks(local_group), local);
  EXPECT_EQ(get_world_ranks(remote_group), remote);

  Comm copy, nonblocking_copy, from_groups;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPI_Comm_idup(inter, nonblocking_copy.get_address(), &request));
  EXPECT_OK(MPI_Comm_dup(inter, copy.get_address()));
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_Intercomm_create_from_groups(local_group, 0, remote_group, 0, "halves",
                                             MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                             from_groups.get_address()));
  for (const Comm* other : {&copy, &nonblocking_copy, &from_groups}) {
    EXPECT_EQ(gather_peer_ranks(*other), remote);
    EXPECT_EQ(compare_comms(inter, *other), MPI_CONGRUENT);
  }
  EXPECT_EQ(compare_comms(inter, MPI_COMM_WORLD), MPI_UNEQUAL);
}

TEST_F(Intercomm, MergesInTheRequestedOrder) {
  const Comm inter = create_even_odd_intercomm();
  for (const int high_parity : {0, 1}) {
    const bool high = get_world_rank() % 2 == high_parity;
    Comm merged;
    EXPECT_OK(MPI_Intercomm_merge(inter, high, merged.get_address()));
    Ints expected = high ? remote : local;
    for (const int rank : high ? local : remote) expected.push_back(rank);
    EXPECT_EQ(gather_peer_ranks(merged), expected);
  }
  Comm unordered;
  EXPECT_OK(MPI_Intercomm_merge(inter, 1, unordered.get_address()));
  EXPECT_EQ(gather_peer_ranks(unordered).at(get_comm_rank(unordered)), get_world_rank());
}

TEST_F(Intercomm, MergeFailsOnAllRanksIfHighDiffersWithinAGroup) {
  if (get_world_size() < 3) GTEST_SKIP();
  Comm merged;
  EXPECT_CLASS(
      MPI_Intercomm_merge(create_even_odd_intercomm(), get_world_rank() == 2, merged.get_address()),
      MPI_ERR_NOT_SAME);
}

TEST_F(Intercomm, SplitsAndShrinks) {
  const Comm inter = create_even_odd_intercomm();
  Comm pair, leaders;
  EXPECT_OK(MPI_Comm_split(inter, get_world_rank() / 2, 0, pair.get_address()));
  ASSERT_EQ(pair.is_null(), (get_world_rank() ^ 1) >= get_world_size());
  if (!pair.is_null()) {
    EXPECT_EQ(gather_peer_ranks(pair), Ints{get_world_rank() ^ 1});
  }
  EXPECT_OK(MPI_Comm_create(inter, Group({local.back()}), leaders.get_address()));
  ASSERT_EQ(leaders.is_null(), get_world_rank() != local.back());
  if (!leaders.is_null()) {
    EXPECT_EQ(gather_peer_ranks(leaders), Ints{remote.back()});
  }
}

TEST_F(Intercomm, ErrorsOfTheLeaderReachItsGroup) {
  Comm null_result;
  int size = 0;
  EXPECT_CLASS(
      MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 1, 0, null_result.get_address()),
      MPI_ERR_RANK);
  EXPECT_CLASS(
      MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_NULL, 1, 0, null_result.get_address()),
      MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, null_result.get_address()), MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Comm_remote_size(MPI_COMM_WORLD, &size), MPI_ERR_COMM);
}

}  // namespace
}  // namespace dunlin::test
