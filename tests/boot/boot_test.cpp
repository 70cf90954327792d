#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.hpp"
#include "base/format.hpp"
#include "boot/host_rank_table.hpp"
#include "boot/node_map.hpp"
#include "boot/pmi_wire.hpp"
#include "mpiexec/hosts.hpp"
#include "os/shared_file.hpp"

namespace dunlin {
namespace {

using boot::pmi::parse_mapping;
using mpiexec::Host;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(PmiReply, ReadsFieldsInAnyOrder) {
  const boot::pmi::Reply reply("value=a=b rc=0  cmd=get_result size=-1");
  EXPECT_TRUE(reply.is_success());
  EXPECT_EQ(reply.get_text("value"), "a=b");
  EXPECT_EQ(reply.get_number("size"), -1);
  EXPECT_THROW(reply.get_number("value"), Error);
  EXPECT_THROW(reply.get_text("port"), Error);
  EXPECT_TRUE(boot::pmi::Reply("cmd=barrier_out").is_success());
  EXPECT_FALSE(boot::pmi::Reply("cmd=get_result rc=-1").is_success());
  EXPECT_FALSE(boot::pmi::Reply("cmd=lookup_result info=fail").is_success());
}

TEST(PmiReply, EndsAtNewlineOrAtSlurmSpawnError) {
  EXPECT_EQ(boot::pmi::get_reply_length("cmd=a\ncmd=b"), 6U);
  const std::string_view spawn_error = "cmd=spawn-response;rc=-1;errmsg=spawn failed;";
  for (std::size_t size = 0; size < spawn_error.size(); ++size) {
    EXPECT_EQ(boot::pmi::get_reply_length(spawn_error.substr(0, size)), 0U);
  }
  EXPECT_EQ(boot::pmi::get_reply_length(spawn_error), spawn_error.size());
  EXPECT_FALSE(boot::pmi::Reply(spawn_error).is_success());
}

TEST(PmiValue, JoinsAnyWords) {
  const std::vector<std::string> words{"", "a+b", "two words", "@", ""};
  EXPECT_EQ(boot::pmi::split_words(boot::pmi::join_words(words)), words);
}

TEST(PmiValue, CarriesEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  const std::string text = boot::pmi::escape(bytes);
  EXPECT_EQ(text.find_first_of(" \n=;"), std::string::npos);
  EXPECT_EQ(boot::pmi::unescape(text), bytes);
  for (const char* invalid : {"@", "@4", "@4g", "@-1"}) {
    EXPECT_FALSE(boot::pmi::unescape(invalid)) << invalid;
  }
}

TEST(PmiMapping, ParsesEachLaunchersFormat) {
  EXPECT_THAT(parse_mapping("(vector,(0,2,2))", 5), ElementsAre(0, 0, 1, 1, 0));
  EXPECT_THAT(parse_mapping("(vector,(0,1,1))", 3), ElementsAre(0, 0, 0));
  EXPECT_THAT(parse_mapping("(vector,(0,1,2),(1,1,1))", 3), ElementsAre(0, 0, 1));
  EXPECT_THAT(parse_mapping("(vector,[(0,2,1)]x2,0)", 5), ElementsAre(0, 1, 0, 1, 0));
  EXPECT_THAT(parse_mapping("(vector,[[(0,999999999,999999999)]x999999999]x999999999)", 2),
              ElementsAre(0, 0));
  for (const char* invalid :
       {"", "(vector,)", "(vector,(0,0,0))", "(vector,(0,1,1)", "(vector,-1)", "(vector,[0]x0)"}) {
    EXPECT_THAT(parse_mapping(invalid, 2), IsEmpty()) << invalid;
  }
}

TEST(NodeMap, MustListEachRankOnce) {
  const auto parse_lists = [](const char* first_list, const char* second_list) {
    return boot::parse_node_map(
        "a,b", 4, [&](const std::string& host) { return host == "a" ? first_list : second_list; });
  };
  EXPECT_THAT(parse_lists("3,0,2", "1"), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(parse_lists("", "0,1,2,3"), ElementsAre(1, 1, 1, 1));
  for (const char* invalid : {"", "2", "1,2,3", "2,3,4", "2-3", "-1,2,3"}) {
    EXPECT_THAT(parse_lists("0,1", invalid), IsEmpty()) << invalid;
  }
}

TEST(NodeMap, TakesOneReadForEachHost) {
  constexpr int host_count = 1024, rank_count = 128 * host_count;
  std::string host_list;
  for (int host = 0; host < host_count; ++host) host_list += format_text("{},", host);
  int read_count = 0;
  const std::vector<int> host_by_rank =
      boot::parse_node_map(host_list, rank_count, [&](const std::string& host) {
        ++read_count;
        std::string rank_list;
        for (int rank = std::stoi(host); rank < rank_count; rank += host_count) {
          rank_list += format_text("{},", rank);
        }
        return rank_list;
      });
  EXPECT_EQ(read_count, host_count);
  ASSERT_EQ(std::ssize(host_by_rank), rank_count);
  EXPECT_EQ(host_by_rank[5 * host_count + 7], 7);
}

TEST(Hostfile, ParsesEveryCommonFormat) {
  for (const char* text :
       {"a:2\nb:3\n", "a:2,b:3", "\xef\xbb\xbf# ours\r\n\r\n  a : 2 # first\r\nb:3", "a:2\rb:3\r",
        "a slots=2\nb\tSlots = 3\n", "a\na\nb\nb\nb\n", "a,2\n\"b\";3\n", "a\u00a02\nb 3\n",
        "a b:2 a b"}) {
    EXPECT_THAT(mpiexec::parse_hosts(text, "hosts"), ElementsAre(Host{"a", 2}, Host{"b", 3}))
        << text;
  }
  EXPECT_THAT(mpiexec::parse_hosts("a slots=2 max_slots=8 user=me\nb max-slots=3 port=22", "hosts"),
              ElementsAre(Host{"a", 2, 8, "me"}, Host{"b", 3, 3, "", 22}));
  EXPECT_THAT(
      mpiexec::parse_hosts("n[09-10,7]-ib:2,10.0.0.1", "hosts"),
      ElementsAre(Host{"n09-ib", 2}, Host{"n10-ib", 2}, Host{"n7-ib", 2}, Host{"10.0.0.1", 0}));
}

TEST(Hostfile, ErrorNamesTheLineAndTheCause) {
  const auto failure = [](std::string_view text) -> std::string {
    try {
      mpiexec::parse_hosts(text, "hosts");
    } catch (const Error& error) {
      return error.message;
    }
    return "accepted";
  };
  EXPECT_THAT(failure("a\nb:many\n"), HasSubstr("hosts, line 2: expected a number of slots"));
  EXPECT_THAT(failure("a:0"), HasSubstr("not \"a:0\""));
  EXPECT_THAT(failure("a slot=2"), HasSubstr("expected slots=N"));
  EXPECT_THAT(failure("-oProxyCommand"), HasSubstr("expected a host name"));
  EXPECT_THAT(failure("n[4-1]"), HasSubstr("expected a range"));
  EXPECT_THAT(failure("n[1-2000000000]"), HasSubstr("expected a range"));
  EXPECT_THAT(failure("# none\n"), HasSubstr("names no host"));
  EXPECT_THAT(failure({"a\0\n\0", 4}), HasSubstr("UTF-16"));
}

// A child process that claims a table entry and a NIC, and runs until this object is destroyed.
class NicClaimProcess {
 public:
  NicClaimProcess(boot::HostRankTable& table, int rank, const topo::Machine& machine,
                  std::span<const topo::NicCandidate> nics) {
    std::array<int, 2> pipe_fds{};
    EXPECT_EQ(pipe(pipe_fds.data()), 0);
    const os::Fd read_end(pipe_fds[0]);
    const os::Fd write_end(pipe_fds[1]);
    if ((pid_ = fork()) == 0) {
      table.register_rank(rank, machine.get_cpus());
      const boot::NicClaims host_claims;
      nic = table.claim_nics(machine, nics, &host_claims).order[0];
      if (write(write_end.get(), &nic, sizeof nic) > 0) pause();
      _exit(0);
    }
    EXPECT_GT(read(read_end.get(), &nic, sizeof nic), 0);
  }
  ~NicClaimProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  int nic = -1;

 private:
  pid_t pid_;
};

// The names are unique, since all processes of the user share the claims.
std::vector<topo::NicCandidate> make_nics(int count) {
  std::vector<topo::NicCandidate> nics;
  for (int index = 0; index < count; ++index)
    nics.push_back({format_text("test{}.{}", getpid(), index)});
  return nics;
}

TEST(HostRankTable, LateRanksSeeClaimsAndTerminatedRanksReleaseThem) {
  const topo::Machine machine = topo::load_synthetic_machine("core:4 pu:1");
  const std::vector<topo::NicCandidate> nics = make_nics(3);
  boot::HostRankTable table(os::make_shared_file("test"), 4);
  const NicClaimProcess first(table, 3, machine, nics);
  EXPECT_EQ(first.nic, 0);
  {
    const NicClaimProcess second(table, 1, machine, nics);
    EXPECT_EQ(second.nic, 1);
    EXPECT_FALSE(table.has_terminated(1));
  }
  EXPECT_TRUE(table.has_terminated(1));
  const NicClaimProcess third(table, 0, machine, nics);
  EXPECT_EQ(third.nic, 1);
  EXPECT_EQ(NicClaimProcess(table, 2, machine, nics).nic, 2);
}

TEST(NicClaims, AreSharedByJobsAndEndWithTheirProcess) {
  const topo::Machine machine = topo::load_synthetic_machine("core:4 pu:1");
  const std::vector<topo::NicCandidate> nics = make_nics(4);
  boot::HostRankTable first_job(os::make_shared_file("test"), 2);
  boot::HostRankTable second_job(os::make_shared_file("test"), 2);
  // As under mpiexec, a job's first rank plans for the second before that starts.
  for (const boot::HostRankTable* job : {&first_job, &second_job}) {
    for (auto& entry : job->get_entries()) entry.cpus = machine.get_cpus();
  }
  const NicClaimProcess first(first_job, 0, machine, nics);
  std::optional<NicClaimProcess> second(std::in_place, second_job, 0, machine, nics);
  const NicClaimProcess third(first_job, 1, machine, nics);
  const NicClaimProcess fourth(second_job, 1, machine, nics);
  EXPECT_THAT((std::array{first.nic, second->nic, third.nic, fourth.nic}), ElementsAre(0, 1, 2, 3));

  second.reset();
  boot::HostRankTable third_job(os::make_shared_file("test"), 1);
  EXPECT_EQ(NicClaimProcess(third_job, 0, machine, nics).nic, 1);
}

TEST(NicClaims, CountEachProcess) {
  const std::vector<topo::NicCandidate> nics = make_nics(2);
  const std::array<boot::NicClaims, 5> claims;
  for (const boot::NicClaims& process_claims : claims) process_claims.claim_nic(nics[0].name);
  EXPECT_EQ(claims[0].count_nic_claims(nics[0].name), 4);
  EXPECT_EQ(claims[0].count_nic_claims(nics[1].name), 0);
}

}  // namespace
}  // namespace dunlin
