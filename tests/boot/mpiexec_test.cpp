// Runs mpiexec and dunlin-info as a user does, from a shell.
#include "boot/script.hpp"

namespace dunlin {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;

TEST(Options, AcceptEachCommonSpelling) {
  for (const char* count : {"-n 3", "-np 3", "--np=3", "-n3", "-ppn 3", "-hosts localhost:3",
                            "--oversubscribe -n 3 --"}) {
    expect_script(format_text("mpirun {} $RANK", count), 0, "3 ranks, sum 3\n");
  }
  expect_script("mpiexec echo -n -np 3", 0, "-np 3");
}

TEST(Options, ApplyToOneProgramOrToAll) {
  EXPECT_THAT(
      run_script("mpiexec -l -genv A 1 -x B=2 -n 2 sh -c 'echo $A$B' : -env A -3 -wdir / sh -c "
                 "'echo $A$B; pwd'")
          .get_lines(),
      UnorderedElementsAre("[0] 12", "[1] 12", "[2] -32", "[2] /"));
}

TEST(Options, ErrorsPrintOneLine) {
  expect_script("mpiexec --frob true", 2, "mpiexec: unknown option --frob; see mpiexec --help\n");
  expect_script("mpiexec -n 0 true", 2, HasSubstr("-n is \"0\""));
  expect_script("mpiexec -n", 2, HasSubstr("-n needs a value"));
  expect_script("mpiexec -n 2 true :", 2, HasSubstr("no program"));
  expect_script("mpiexec -bind-to cpu true", 2, HasSubstr("expected hwthread, core"));
  expect_script("DUNLIN_REPOT=1 mpiexec true", 2, HasSubstr("did you mean DUNLIN_REPORT"));
  expect_script("mpiexec -n 4 ./absent", 127,
                "mpiexec: cannot run ./absent: No such file or directory\n");
  expect_script("mpiexec /dev/null", 126, HasSubstr("Permission denied"));
  expect_script("mpiexec -wdir /absent true", 126, HasSubstr("/absent"));
  expect_script("mpiexec -f /absent true", 2, HasSubstr("cannot read the hostfile /absent"));
  expect_script("m=$(command -v mpiexec); PATH=/absent $m -hosts a,b true", 127,
                HasSubstr("mpiexec.hydra"));
}

TEST(Options, InvalidSettingsFailAtStartup) {
  expect_script("mpiexec -genv DUNLIN_COPY rnig true", 2, HasSubstr("expected auto|ring|direct"));
  expect_script("mpiexec --initial-errhandler return true", 2, HasSubstr("mpi_errors_return"));
  expect_script("mpiexec --initial-errhandler MPI_ERRORS_RETURN $RANK", 0, "1 ranks, sum 0\n");
  EXPECT_THAT(run_script("DUNLIN_HIERARCHY=racks mpiexec $RANK").output,
              HasSubstr("MPI_Init: DUNLIN_HIERARCHY names \"racks\""));
  EXPECT_THAT(run_script("DUNLIN_DEADLINE='59 minutes' mpiexec $RANK").output,
              HasSubstr("MPI_Init: DUNLIN_DEADLINE is \"59 minutes\""));
}

TEST(Options, DisableRedirection) {
  const std::string print_audit = " sh -c 'echo ${LD_AUDIT-none}'";
  expect_script("mpiexec" + print_audit, 0, HasSubstr("redirect.so"));
  expect_script("DUNLIN_REDIRECT=0 mpiexec" + print_audit, 0, "none\n");
  expect_script("mpiexec -genv DUNLIN_REDIRECT 0" + print_audit, 0, "none\n");
}

TEST(Options, RedirectionLoadsNoCxxRuntime) {
  expect_script("mpiexec sh -c 'grep -c stdc++ /proc/$$/maps || true'", 0, "0\n");
}

// The launchers are mock scripts that print their host list.
TEST(ExternalLauncher, ReceivesTheRequestedMapping) {
  const auto get_placement = [](const char* launcher, const char* list, const char* options) {
    return run_script(
               format_text(
                   "d=$(mktemp -d); echo 'cat {1}' | sed '1i#!/bin/sh' >$d/{0}; chmod +x $d/{0};"
                   "mpiexec --launcher $d/{0} -hosts a:3,b:1 -n 6 {2} true | xargs; rm -r $d",
                   launcher, list, options))
        .output;
  };
  EXPECT_EQ(get_placement("srun", "$SLURM_HOSTFILE", ""), "a a a b a a\n");
  EXPECT_EQ(get_placement("srun", "$SLURM_HOSTFILE", "--map-by node"), "a b a a a b\n");
  EXPECT_EQ(get_placement("mpiexec.hydra", "$2", ""), "a:3 b:1\n");
  EXPECT_EQ(get_placement("mpiexec.hydra", "$2", "--map-by node"), "a b a a a b\n");
  EXPECT_EQ(get_placement("srun", "$SLURM_HOSTFILE", "--map-by node --rank-by slot"),
            "a a a a b b\n");
  EXPECT_EQ(get_placement("srun", "$SLURM_HOSTFILE", "--rank-by node"), "a b a a a a\n");
  EXPECT_EQ(get_placement("mpiexec.hydra", "$2", "true : -hosts c,d"), "a a a b a a c d\n");
  EXPECT_EQ(get_placement("prterun", "$3; echo $5", "--map-by node"),
            "a slots=4 b slots=2 node:oversubscribe\n");
}

TEST(Binding, IsPlannedOnASyntheticTopology) {
  expect_script(
      "HWLOC_SYNTHETIC='pack:2 core:4 pu:1' mpiexec -n 4 --map-by package --report-bindings true",
      0, HasSubstr("rank 1 runs on CPUs 4-5\n"));
}

// Only CPU 2 is allowed here, as in a cpuset.
TEST(Binding, SeesTheWholeHostInASavedTopology) {
  expect_script("sed 's/allowed_cpuset=\"0xff/allowed_cpuset=\"0x4/' " SOURCE_DIRECTORY
                "/examples/two-sockets.xml >saved.xml; "
                "HWLOC_XMLFILE=saved.xml HWLOC_THISSYSTEM=1 dunlin-info; rm saved.xml",
                0, AllOf(HasSubstr("8 Core"), Not(HasSubstr("synthetic topology)"))));
}

TEST(Binding, IsApplied) {
  expect_script("mpiexec --bind-to hwthread nproc", 0, "1\n");
  const std::string all = run_script("nproc").output;
  expect_script("mpiexec -n 2 --bind-to none nproc", 0, all + all);
}

TEST(Streams, InputGoesToRankZero) {
  expect_script("echo hello | mpiexec -l -n 3 cat", 0, "[0] hello\n");
}

TEST(Streams, StdoutAndStderrStaySeparate) {
  expect_script("mpiexec sh -c 'echo out; echo err >&2' 2>/dev/null", 0, "out\n");
  expect_script("mpiexec sh -c 'echo out; echo err >&2' >/dev/null", 0, "err\n");
}

TEST(Streams, LinesAreNotInterleaved) {
  expect_script(
      "mpiexec -n 4 sh -c 'for i in 1 2 3; do printf %0100000d 0 | tr 0 $PMI_RANK; echo; done' | "
      "sort | uniq | wc -c",
      0, "400004\n");
}

TEST(Streams, PartialLinesKeepTheirOrder) {
  expect_script("d=$(mktemp -d); mpiexec -n 3 $RANK rows $d/out >$d/out; cat $d/out; rm -r $d", 0,
                "0 1 2\n0 1 2\n3 ranks, sum 3\n");
}

TEST(Streams, NoNewlineIsAdded) { expect_script("mpiexec -n 3 printf x", 0, "xxx"); }

// The rank keeps writing until its progress bar has appeared.
TEST(Streams, ProgressBarIsNotDelayed) {
  expect_script(
      "d=$(mktemp -d); mpiexec --timeout 20 sh -c \"until [ -s $d/bar ]; do printf '\\r.'; "
      "sleep 0.01; done\" >$d/bar; echo $?; rm -r $d",
      0, "0\n");
}

TEST(Streams, BinaryOutputIsUnchanged) {
  expect_script("mpiexec head -c 9000000 /dev/zero | cksum", 0,
                run_script("head -c 9000000 /dev/zero | cksum").output);
}

TEST(Streams, PromptAppearsBeforeInput) {
  expect_script(
      "d=$(mktemp -d); mkfifo $d/f; mpiexec sh -c 'printf ask; read a; echo \" $a\"' <$d/f |"
      " (exec 3>$d/f; head -c 3; echo yes >&3; cat); rm -r $d",
      0, "ask yes\n");
}

TEST(Streams, ClosedPipeAndFullDiskAreReported) {
  expect_script("mpiexec -n 2 yes | head -1", 0, HasSubstr("SIGPIPE"));
  expect_script("mpiexec echo x >/dev/full", 1, HasSubstr("No space left"));
}

TEST(Termination, ReportsTheCause) {
  const auto has_cause = [](const char* cause) {
    return AllOf(HasSubstr("final output"), HasSubstr("rank 1"), HasSubstr(cause));
  };
  expect_script("mpiexec -n 3 $RANK kill", 137, has_cause("SIGKILL"));
  expect_script("mpiexec -n 3 $RANK exit", 1, has_cause("without calling MPI_Finalize"));
  expect_script("mpiexec -n 3 $RANK abort 42", 42, has_cause("abort"));
  expect_script("mpiexec -n 3 $RANK abort 256", 1, has_cause("abort"));
  expect_script("mpiexec -n 3 $RANK status", 9,
                AllOf(HasSubstr("3 ranks"), HasSubstr("exited with status 9")));
  expect_script("mpiexec -n 2 $RANK : true", 1,
                HasSubstr("rank 2 (true) exited without calling MPI_Init"));
  expect_script("mpiexec --timeout 0.1 --grace 0.1 sh -c 'trap \"\" TERM; sleep 100'", 124,
                HasSubstr("timeout"));
}

TEST(Termination, IsDetectedThroughWrappers) {
  expect_script("mpiexec -n 3 sh -c '$RANK abort 42; true'", 42, HasSubstr("aborted"));
  expect_script("mpiexec -n 3 sh -c '$RANK kill; sleep 100'", 1,
                HasSubstr("rank 1 (sh) terminated without"));
}

// `cat` ends only when every process that holds descriptor 3 is gone.
TEST(Termination, LeavesNoProcess) {
  for (const char* signal : {"KILL", "TERM", "INT"}) {
    expect_script(
        format_text(
            "(sh -c 'echo $$; exec mpiexec -n 2 sh -c \"$RANK wait; true\"' 2>/dev/null |"
            " (read launcher; read a; read b; kill -{} $launcher; cat)) 3>&1 2>/dev/null | cat",
            signal),
        0, "");
  }
}

TEST(Termination, LeavesNoProviderFile) {
  for (const char* failure : {"kill", "abort 3"}) {
    expect_script(
        format_text(
            "LD_LIBRARY_PATH='{}' STRICT_SHM_FILE=/psm3_shm.test$$. DUNLIN_RANKS_PER_NODE=1 "
            "mpiexec -n 2 $RANK {} 2>&1 | grep -c 'final output'; "
            "find /dev/shm -name \"psm3_shm.test$$.*\" -print -delete",
            STRICT_DIRECTORY, failure),
        0, "1\n");
  }
}

TEST(Signals, HandlersRunToCompletion) {
  expect_script("mpiexec -n 2 $RANK checkpoint", 143, HasSubstr("2 ranks, sum 1"));
  expect_script("mpiexec -n 2 sh -c '$RANK checkpoint $PPID; true'", 143,
                HasSubstr("2 ranks, sum 1"));
  expect_script("mpiexec --grace 0.1 -n 2 $RANK checkpoint", 143, Not(HasSubstr("sum")));
}

TEST(Signals, SecondSignalKills) {
  expect_script("mpiexec sh -c 'trap \"\" TERM; while kill $PPID; do sleep 0.1; done'", 143,
                HasSubstr("SIGTERM terminated the job"));
}

TEST(Signals, RankBlockedOnATerminatedPeerIsKilled) {
  expect_script("DUNLIN_DEADLOCK=ignore mpiexec -n 2 $RANK orphan", 143,
                HasSubstr("SIGTERM terminated the job"));
}

TEST(Signals, AreForwarded) {
  expect_script(
      "mpiexec sh -c 'trap \"echo got; exit\" USR1; kill -USR1 $PPID; while :; do sleep 0.05; "
      "done'",
      0, "got\n");
}

TEST(Ranks, MayRunSeveralProgramsAndStartOthers) {
  expect_script("mpiexec -n 2 sh -c '$RANK && $RANK'", 0, "2 ranks, sum 1\n2 ranks, sum 1\n");
  EXPECT_THAT(run_script("mpiexec -n 2 $RANK system").get_lines(),
              UnorderedElementsAre("1 ranks, sum 0", "2 ranks, sum 1"));
}

TEST(Ranks, CanExceedTheDescriptorLimit) {
  expect_script("ulimit -n 40; mpiexec -n 100 $RANK", 0, "100 ranks, sum 4950\n");
}

TEST(Singleton, RunsUnlessLaunchedAsOneOfSeveralTasks) {
  expect_script("SLURM_NTASKS=4 $RANK", 0, "1 ranks, sum 0\n");
  EXPECT_THAT(run_script("SLURM_STEP_NUM_TASKS=4 $RANK").output, HasSubstr("--mpi=pmi2"));
  expect_script("SLURM_STEP_NUM_TASKS=4 DUNLIN_TASK_FARM=1 $RANK", 0, "1 ranks, sum 0\n");
}

TEST(Spawning, WorksFromASingletonAndChildFailureTerminatesAll) {
  EXPECT_THAT(run_script("$RANK spawn plain").get_lines(),
              UnorderedElementsAre("1 ranks, sum 0", "2 ranks, sum 1"));
  expect_script("$RANK spawn kill", 137, HasSubstr("rank 1 of spawned job 1"));
  expect_script("mpiexec -n 2 $RANK spawn kill", 137, HasSubstr("rank 1 of spawned job 1"));
}

TEST(Spawning, DisconnectedJobsFailIndependently) {
  expect_script("mpiexec -n 3 $RANK disconnect child", 7, HasSubstr("3 ranks, sum 3\n"));
  expect_script("mpiexec -n 3 $RANK disconnect parent", 7, HasSubstr("2 ranks, sum 1\n"));
  expect_script("$RANK disconnect child", 0, HasSubstr("1 ranks, sum 0\n"));
  expect_script("mpiexec -n 3 $RANK disconnect-by-free child", 7, Not(HasSubstr("continue")));
}

TEST(Spawning, PartiallyStartedJobIsDiscarded) {
  expect_script(
      "d=$(mktemp -d); echo '#!/absent' >$d/broken; chmod +x $d/broken;"
      "mpiexec $RANK spawn-broken $d/broken; status=$?; rm -r $d; exit $status",
      7, AllOf(HasSubstr("aborted"), Not(HasSubstr("continue"))));
}

TEST(Spawning, InfoSetsTheInitialErrorHandler) {
  expect_script("mpiexec $RANK spawn-returning", 0, HasSubstr("errors return\n"));
}

TEST(Spawning, EachJobWritesATraceOfItsOwn) {
  expect_script(
      "cd $(mktemp -d); mpiexec --trace t $RANK spawn plain >/dev/null;"
      "grep -c MPI_Comm_spawn t t.job-* | cut -d: -f2 | xargs; rm -r $PWD",
      0, "1 0\n");
}

TEST(Spawning, TerminatedJobsHoldNoDescriptors) {
  expect_script("ulimit -n 50; mpiexec $RANK spawn-many | grep -c ranks", 0, "61\n");
}

TEST(Hydra, StartsAndTerminatesJobs) {
  if (run_script("mpiexec.hydra --version").status != 0) {
    GTEST_SKIP() << "mpiexec.hydra is not installed";
  }
  const std::string hydra = "mpiexec --launcher mpiexec.hydra -n 3 $RANK ";
  for (const char* mode : {"plain", "atexit"}) expect_script(hydra + mode, 0, "3 ranks, sum 3\n");
#ifndef __SANITIZE_ADDRESS__  // LeakSanitizer complains in the child of a process with threads
  expect_script(hydra + "fork", 0, "3 ranks, sum 3\n");
#endif
  expect_script(hydra + "system", 0, HasSubstr("1 ranks, sum 0\n"));
  expect_script(hydra + "spawn plain", 0, HasSubstr("2 ranks, sum 1\n"));
  expect_script(hydra + "spawn-arguments 5000", 0, HasSubstr("5000 arguments\n"));
  EXPECT_THAT(run_script(hydra + "spawn-arguments 20000").output, HasSubstr("Hydra accepts only"));
  expect_script(hydra + "abort 42", 42, HasSubstr("final output"));
  expect_script(hydra + "exit", 1, HasSubstr("without calling MPI_Finalize"));
  expect_script("mpiexec.hydra -pmi-port -n 2 $RANK", 0, "2 ranks, sum 1\n");
}

TEST(Info, PrintsAPlan) {
  const std::string plan =
      "dunlin-info plan --topology " SOURCE_DIRECTORY "/examples/two-sockets.xml ";
  expect_script(
      plan +
          "--ranks 4 --map-by numa --nics 'mlx5_*' --json | grep -o 'nic_pci.*' | sort -u | wc -l",
      0, "4\n");
  expect_script("sed 's/$/\r/' " SOURCE_DIRECTORY
                "/examples/two-sockets.xml | dunlin-info plan --topology /dev/stdin",
                0, HasSubstr("mlx5_3"));
  expect_script(plan + "--ranks 1 --gpus 1", 0, HasSubstr("nearest to its GPU"));
  expect_script(plan + "--nics 'hfi*'", 2, HasSubstr("mlx5_0"));
  expect_script("dunlin-info plan --topology /dev/null", 2,
                HasSubstr("/dev/null: it has no <topology>"));
}

TEST(Info, GeneratesTheSettingsPage) {
  expect_script("dunlin-info settings --markdown | diff - " SOURCE_DIRECTORY "/docs/settings.md", 0,
                "");
  expect_script("DUNLIN_COPY=ring dunlin-info", 0,
                AllOf(HasSubstr("Core"), HasSubstr("DUNLIN_COPY=ring")));
}

}  // namespace
}  // namespace dunlin
