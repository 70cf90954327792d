// Command lines and files that were written for the launchers of Open MPI, MPICH and Intel MPI.
#include "boot/script.hpp"

namespace dunlin {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Runs `script` in an empty directory, and joins its sorted output lines with commas.
std::string run_sorted(const std::string& script) {
  return run_script(format_text("d=$(mktemp -d); cd $d; ({}\n) 2>&1 | sort | paste -sd,; rm -r $d",
                                script))
      .output;
}

// The CPUs of each rank on two packages of four cores.
std::string get_bindings(const std::string& options, const std::string& preparation = "") {
  return run_sorted(format_text(
      "{} HWLOC_SYNTHETIC='pack:2 core:4 pu:2' mpiexec --report-bindings {} true 2>&1 | "
      "sed 's/.*CPUs //' | xargs",
      preparation, options));
}

TEST(ForeignOptions, ThatOnlyTuneAreListedInTheReport) {
  expect_script("mpiexec --report --mca btl ^openib -bootstrap ssh -launcher ssh -q -n 2 $RANK", 0,
                AllOf(HasSubstr("mpiexec --mca btl ^openib"), HasSubstr("mpiexec -bootstrap ssh")));
}

TEST(ForeignOptions, ThatCannotBeHonoredAreNamed) {
  expect_script("mpiexec --xterm 1 true", 2, HasSubstr("--xterm is an option of another launcher"));
  expect_script("mpiexec --map-by core:nolocal true", 2, HasSubstr("\"nolocal\" is not supported"));
  expect_script("mpiexec --mca btl", 2, HasSubstr("--mca needs a value"));
  expect_script("mpiexec -prepend-pattern %q true", 2, HasSubstr("has \"%q\""));
}

TEST(ForeignOptions, SelectTheEnvironment) {
  const std::string print = " sh -c 'echo $A-$B-$C'";
  EXPECT_EQ(run_sorted("A=1 B=2 mpiexec -genvlist A -genv C 3" + print + " : -envnone" + print +
                       " : -envlist B" + print),
            "--3,-2-3,1--3\n");
  EXPECT_EQ(run_sorted("mpiexec --mca mca_base_env_list 'A=1;C=3'" + print), "1--3\n");
}

TEST(RankVariables, HaveOpenMpisNames) {
  EXPECT_EQ(
      run_sorted("mpiexec -n 2 -host localhost:9 sh -c "
                 "'echo $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_SIZE/$OMPI_UNIVERSE_SIZE'"),
      "0/2/9,1/2/9\n");
}

TEST(ProgramFile, WorksAsUsersTypeIt) {
  EXPECT_EQ(
      run_sorted(
          R"(printf '\357\273\277-genv A 1\r\n\r\n# comment\r\n-n 2 \\\r\n printenv A # too\r\n)"
          R"(-env A "x  $y" printenv A\r\n' >f; mpiexec -configfile f -l)"),
      "[0] 1,[1] 1,[2] x  $y\n");
  EXPECT_THAT(run_sorted("echo 'echo \"a' >f; mpiexec --app f"),
              HasSubstr("f, line 1: expected a closing \""));
  EXPECT_THAT(run_sorted("echo '--app f' >f; mpiexec --app f"), HasSubstr("occurs twice"));
}

TEST(Mapping, FollowsRanksPerObjectAndCoresPerRank) {
  EXPECT_EQ(get_bindings("--map-by ppr:2:socket"), "0-3 4-7 8-11 12-15\n");
  EXPECT_EQ(get_bindings("--map-by ppr:1:package:PE=3"), "0-5 8-13\n");
  EXPECT_EQ(get_bindings("-n 2 --map-by slot:pe=2 --use-hwthread-cpus"), "0-1 2-3\n");
  EXPECT_EQ(get_bindings("-n 3 --cpus-per-proc 2 --bind-to core"), "0-3 4-7 8-11\n");
  EXPECT_EQ(get_bindings("-n 2 --map-by core", "OMP_NUM_THREADS=2"), "0-3 4-7\n");
  EXPECT_EQ(get_bindings("-n 2 --cpu-set 2,7 --bind-to core"), "4-5 14-15\n");
  EXPECT_THAT(run_sorted("mpiexec -n 2 --cpus-per-proc 1000 true"),
              HasSubstr("cannot bind 2 ranks to 1000 cores"));
  EXPECT_THAT(run_sorted("mpiexec -n 3 --map-by ppr:2:node true"),
              HasSubstr("--map-by ppr allows 2"));
}

TEST(Mapping, RenumbersRanks) {
  EXPECT_EQ(get_bindings("-n 4 --map-by package --rank-by core"), "0-3 4-7 8-11 12-15\n");
  EXPECT_EQ(get_bindings("--map-by ppr:2:package --rank-by package"), "0-3 8-11 4-7 12-15\n");
}

TEST(Mapping, ReadsRankFiles) {
  EXPECT_EQ(
      get_bindings("-rf f",
                   R"(printf 'rank 1=+n0 slot=0:0;1:*\r\nrank 0 = localhost slot=2-3 # x\n' >f;)"),
      "4-7 0-1,8-15\n");
  EXPECT_THAT(run_sorted("echo 'rank 1=localhost slot=0' >f; mpiexec -rf f true"),
              HasSubstr("no line for rank 0"));
  EXPECT_THAT(
      run_sorted("echo 'rank 0=localhost slot=9999' >f; mpiexec --map-by rankfile:file=f true"),
      HasSubstr("has \"9999\""));
}

TEST(Hostfile, FurtherFieldsApply) {
  EXPECT_EQ(run_sorted("echo 'localhost:2:ifhn=lo user=me' >f; mpiexec -f f echo a"), "a,a\n");
  EXPECT_EQ(run_sorted("echo 'localhost 2 all.q@localhost UNDEFINED' >f; mpiexec -f f echo a"),
            "a,a\n");
  EXPECT_THAT(run_sorted("echo 'localhost slots=1 max-slots=2' >f; mpiexec -f f -n 3 true"),
              HasSubstr("max_slots allows 2"));
  EXPECT_THAT(run_sorted("echo 'localhost binding=user:0' >f; mpiexec -f f true"),
              HasSubstr("not \"binding=user:0\""));
}

TEST(OutputFiles, AreWrittenForEachRank) {
  const std::string job = " -n 2 sh -c 'echo out$PMI_RANK; echo err$PMI_RANK >&2'";
  EXPECT_EQ(run_sorted("mpiexec -outfile-pattern logs/%r" + job + "; grep -r . logs"),
            "err0,err1,logs/0:out0,logs/1:out1\n");
  EXPECT_EQ(run_sorted("mpiexec --output-filename o" + job + "; grep . o/1/rank.1/*"),
            "err0,err1,o/1/rank.1/stderr:err1,o/1/rank.1/stdout:out1,out0,out1\n");
  expect_script("mpiexec -outfile-pattern /dev/full echo a", 1, HasSubstr("output is incomplete"));
}

TEST(Input, GoesToTheSelectedRank) {
  EXPECT_EQ(run_sorted("echo a | mpiexec -l --stdin 1 -n 2 cat"), "[1] a\n");
}

TEST(HybridJobs, WarnIfThreadsShareACpu) {
  if (run_script("nproc").output == "1\n") GTEST_SKIP() << "needs two CPUs";
  expect_script("OMP_NUM_THREADS=2 mpiexec --bind-to hwthread true", 0,
                HasSubstr("OMP_NUM_THREADS is 2"));
}

// The inner job runs while the outer one holds its CPU.
TEST(HybridJobs, SideBySideTakeDifferentCpus) {
  if (run_script("nproc").output == "1\n") GTEST_SKIP() << "needs two CPUs";
  expect_script(
      "all=$(taskset -pc $$ | sed 's/.* //'); mpiexec --bind-to hwthread sh -c \"grep allowed_list "
      "/proc/self/status;"
      "taskset -c $all mpiexec --bind-to hwthread grep allowed_list /proc/self/status\" | grep "
      "Cpus | sort -u | wc -l",
      0, "2\n");
}

// The rank must not fork: a shell whose vfork child is stopped never shows as stopped itself.
TEST(Signals, SuspendAndResumeTheJob) {
  EXPECT_EQ(run_sorted("mkfifo pid message; mpiexec sh -c 'echo $$ >pid; read text <message; "
                       "echo $text' &"
                       "read rank_pid <pid; kill -TSTP $!;"
                       "until grep -q stopped /proc/$rank_pid/status && grep -q stopped "
                       "/proc/$!/status; do sleep 0.01; done;"
                       "kill -CONT $!; echo finished >message; wait"),
            "finished\n");
}

TEST(Hydra, RanksGetTheirVariablesBindingAndFiles) {
  if (run_script("mpiexec.hydra --version").status != 0)
    GTEST_SKIP() << "mpiexec.hydra is not installed";
  EXPECT_EQ(
      run_sorted(
          "mpiexec --launcher mpiexec.hydra --bind-to hwthread -outfile-pattern o.%r -wdir / -n 2 "
          "sh -c 'echo $OMPI_COMM_WORLD_LOCAL_RANK $(nproc)'; grep . o.*"),
      "o.0:0 1,o.1:1 1\n");
}

}  // namespace
}  // namespace dunlin
