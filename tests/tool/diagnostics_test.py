"""Runs the scenarios of scenarios.c under mpiexec, and checks their diagnostic output."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MULTI_NODE_OPTIONS = "-genv DUNLIN_RANKS_PER_NODE 1 -genv FI_PROVIDER tcp"


def run_scenario(scenario: str, options: str, program: str = "SCENARIOS") -> tuple[int, str]:
    command = [os.environ["MPIEXEC"], *options.split(), os.environ[program], scenario]
    with tempfile.TemporaryDirectory() as directory:
        job = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )
    return job.returncode, job.stdout + job.stderr


def run_scenarios(*jobs: tuple[str, str]) -> list[tuple[int, str]]:
    """These jobs mostly sleep, so they run concurrently."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: run_scenario(*job), jobs))


def parse_table(report: str, heading: str, operation: str) -> list[tuple[str, ...]]:
    """Returns the algorithm, sizes and count of each row of `operation` under `heading`."""
    lines = report.partition(f"\n{heading}\n")[2].partition("\n\n")[0].splitlines()
    rows = [re.split(" {2,}", line.strip()) for line in lines[1:]]
    return [tuple(row[1:]) for row in rows if row[0] == operation]


class Diagnostics(unittest.TestCase):
    def assert_output(self, result: tuple[int, str], status: int, *patterns: str) -> None:
        self.assertEqual(result[0], status, result[1])
        for pattern in patterns:
            self.assertRegex(result[1], pattern)

    def test_a_thread_outside_mpi_prevents_the_abort(self) -> None:
        self.assert_output(
            run_scenario("deadlock_with_timer_thread", "-n 2"), 3, "the timer thread has run"
        )

    def test_deadlocks_are_explained(self) -> None:
        ring, singleton, tag, sends, partition, threads, missing_participant, locks = run_scenarios(
            ("ring", "-n 3"),
            ("ring", "-n 1"),
            ("wrong_tag", "-n 4"),
            ("head_to_head", "-n 2"),
            ("unready_partition", "-n 2"),
            ("threads_deadlocked", "-n 2"),
            ("missing_participant", "-n 12"),
            ("crossed_locks", "-n 2"),
        )
        location = (
            r"run_ring \(scenarios.c:\d+\)" if shutil.which("addr2line") else r"scenarios\+0x"
        )
        self.assert_output(
            ring,
            1,
            "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0",
            f"rank 1: MPI_Recv on MPI_COMM_WORLD, at {location}",
            "waits for: receive from rank 2, tag 7, on MPI_COMM_WORLD",
            "unflushed output of rank 2",
        )
        self.assert_output(singleton, 1, "cycle: rank 0 -> rank 0")
        self.assert_output(
            tag,
            1,
            "rank 0: MPI_Probe on halo",
            r"near match: 4 bytes from rank 3 \(rank 0 of the communicator\), tag 8, on halo",
            "ranks 1 to 3: MPI_Finalize.*\n +waits for: rank 0\n",
        )
        self.assert_output(
            sends, 1, "send to rank 1, tag 3", "unreceived: 1048576 bytes from rank 0"
        )
        self.assert_output(partition, 1, "partitioned receive from rank 0, tag 5")
        self.assert_output(threads, 1, "receive from rank 1, tag 0", "receive from rank 1, tag 7")
        self.assert_output(
            missing_participant,
            1,
            "cycle: rank 0 -> rank 1 -> rank 0",
            "ranks 2 to 11: MPI_Allreduce.*\n +waits for: rank 1\n",
        )
        self.assert_output(locks, 1, "rank 0: MPI_Win_lock.*\n +waits for: the lock at rank 1")

    @unittest.skipUnless(
        os.environ.get("FORTRAN_SCENARIO") and shutil.which("addr2line"),
        "needs gfortran and addr2line",
    )
    def test_a_fortran_program_reports_its_own_source_line(self) -> None:
        self.assert_output(
            run_scenario("", "-n 1", "FORTRAN_SCENARIO"),
            1,
            r"MPI_Recv on .*\(unmatched_receive.f90:7\)",
        )

    def test_slow_jobs_are_not_reported_as_deadlocked(self) -> None:
        for result in run_scenarios(
            ("slow_rank", "-n 3"),
            ("threads_slow", "-n 2"),
            ("stopped_rank", "-n 2"),
            ("polls_between_collectives", "-n 2"),
        ):
            self.assertEqual(result, (0, ""))

    def test_waits_show_on_a_signal_and_at_the_timeout(self) -> None:
        rows = (
            "rank 0: MPI_Recv on MPI_COMM_WORLD.*\n +waits for: receive from rank 2, tag 4",
            "rank 1: MPI_Test.*\n +polls for: receive from rank 2, tag 5",
        )
        signaled, timed_out, across_nodes, print_only, polling = run_scenarios(
            ("signaled", "-n 3"),
            ("endless", "-n 3 --timeout 4"),
            ("ring", f"-n 2 --timeout 5 -genv DUNLIN_DEADLOCK ignore {MULTI_NODE_OPTIONS}"),
            ("ring", "-n 2 --timeout 5 -genv DUNLIN_DEADLOCK print"),
            ("threads_polling", "-n 2 --timeout 5"),
        )
        self.assert_output(signaled, 0, *rows, "rank 2: outside MPI")
        self.assert_output(timed_out, 124, *rows)
        self.assert_output(
            across_nodes, 124, "rank 1: MPI_Recv.*\n +waits for: receive from rank 0"
        )
        self.assertNotIn("deadlock", across_nodes[1])
        self.assert_output(print_only, 124, "deadlock")
        for rank, peer in ((0, 1), (1, 0)):
            test = f"rank {rank}: MPI_Test.*\n +polls for: receive from rank {peer}, tag 5"
            probe = f"rank {rank}: MPI_Iprobe.*\n +polls for: message from rank {peer}, tag 6.*\n"
            for row in (test, f"{probe} +near match: 4 bytes from rank {peer}, tag 9"):
                self.assert_output(
                    polling, 124, f"{row}(.|\n)*{row}"
                )  # on the signal, and at the end

    @unittest.skipIf(os.environ.get("SANITIZERS"), "libfabric 1.17 leaks")
    def test_deadlocks_across_nodes(self) -> None:
        ring, collective, *slow_jobs = run_scenarios(
            ("ring", f"-n 10 {MULTI_NODE_OPTIONS}"),
            ("missing_participant", f"-n 4 {MULTI_NODE_OPTIONS} -genv DUNLIN_RANKS_PER_NODE 2"),
            ("slow_rank", f"-n 3 {MULTI_NODE_OPTIONS}"),
            ("stopped_rank", f"-n 2 {MULTI_NODE_OPTIONS}"),
        )
        self.assert_output(
            ring, 1, "cycle: rank 0 -> rank 1 .* rank 9 -> rank 0", "rank 9: MPI_Recv"
        )
        self.assert_output(collective, 1, "deadlock", "ranks? 2.*: MPI_Allreduce")
        self.assertEqual(slow_jobs, [(0, "")] * 2)

    def test_a_possible_deadlock_is_printed_once(self) -> None:
        threads, polling = run_scenarios(
            ("threads_idle", "-n 2 --timeout 12"), ("polling_ring", "-n 2 --timeout 12")
        )
        self.assert_output(
            threads, 124, "  rank 1: MPI_Recv", "since rank 0 has threads outside MPI"
        )
        self.assert_output(polling, 124, "  rank 1: MPI_Iprobe", "since rank 0 polls")
        for _, output in (threads, polling):
            self.assertEqual(output.count("possible deadlock"), 1, output)

    @unittest.skipUnless(shutil.which("addr2line"), "needs addr2line")
    def test_a_failure_names_its_source_line_once(self) -> None:
        frame = r"\n +at {} \(scenarios.c:\d+\)".format
        result = run_scenario("bad_rank", "-n 3")
        self.assert_output(result, 6, "called MPI_Send" + frame("run_bad_rank") + frame("main"))
        self.assertEqual(result[1].count("at run_bad_rank"), 1, result[1])
        self.assert_output(
            run_scenario("abort", "-n 2"), 7, "rank 1 called MPI_Abort" + frame("run_abort")
        )
        if os.environ.get("SANITIZERS"):
            return  # they handle SIGSEGV
        result = run_scenario("crash", "-n 4")
        self.assert_output(
            result,
            139,
            "received SIGSEGV" + frame("store_through_null_pointer") + frame("run_crash"),
        )
        self.assertEqual(result[1].count("received SIGSEGV"), 1, result[1])
        result = run_scenario("handled_crash", "-n 2")
        self.assertEqual(result[0], 42)
        self.assertNotIn("SIGSEGV", result[1])

    def test_a_failed_job_leaves_its_report_and_trace(self) -> None:
        for scenario, options, status, call in (
            ("abort", "", 7, "MPI_Abort"),
            ("ring", "--timeout 3 -genv DUNLIN_DEADLOCK ignore", 124, "MPI_Recv"),
        ):
            with tempfile.TemporaryDirectory() as directory:
                result = run_scenario(scenario, f"-n 2 --report --trace {directory}/t {options}")
                events = json.loads(Path(directory, "t").read_text())["traceEvents"]
            self.assert_output(result, status, "Dunlin report: 2 ranks", rf"{call} +\d")
            self.assertIn(call, {event["name"] for event in events if event["pid"] == 101})

    def test_the_report_as_json_and_html(self) -> None:
        name = '</script><b>"halo"'
        with tempfile.TemporaryDirectory() as directory:
            for file in ("r.json", "r.html"):
                self.assertEqual(
                    run_scenario("exchange", f"-n 3 --report={directory}/{file}"), (0, "")
                )
            report = json.loads(Path(directory, "r.json").read_text())
            page = Path(directory, "r.html").read_text()
        self.assertEqual(
            [rank["received"] for rank in report["ranks"]],
            [[[sender, 3, 3072]] for sender in (2, 0, 1)],
        )
        self.assertEqual(report["counters"]["file_bytes_written"], 3072)
        self.assertEqual(
            [site["count"] for site in report["sites"] if site["name"].startswith("MPI_Isend at ")],
            [9],
        )
        embedded_report = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
        self.assertIn(name, [comm["name"] for comm in embedded_report["communicators"]])

    def test_the_trace_has_an_arrow_for_each_message(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.assertEqual(run_scenario("exchange", f"-n 3 --trace {directory}/t"), (0, ""))
            events = json.loads(Path(directory, "t").read_text())["traceEvents"]
        sends, receives = (
            {event["id"]: event for event in events if event["ph"] == phase} for phase in "sf"
        )
        self.assertEqual(len(sends), 9)
        self.assertEqual(sends.keys(), receives.keys())
        for key, send in sends.items():
            self.assertEqual(receives[key]["pid"] - 100, (send["pid"] - 99) % 3)
            self.assertLess(send["ts"], receives[key]["ts"])
        for call, peer in (("MPI_Isend", 1), ("MPI_Irecv", 2)):
            arguments = [
                event["args"] for event in events if (event["name"], event["pid"]) == (call, 100)
            ]
            self.assertEqual(arguments, [{"peer": peer, "bytes": 1024}] * 3)

    def test_the_report(self) -> None:
        # libfabric 1.17 leaks, so no job that uses it exits with status 0 under LeakSanitizer.
        for options in [""] if os.environ.get("SANITIZERS") else ["", MULTI_NODE_OPTIONS]:
            self.assert_output(
                run_scenario("profiled", f"-n 2 --report {options}"),
                0,
                "Dunlin report: 2 ranks",
                r"MPI_Recv +3 .* on rank 0",
                r"MPI_Recv at .*scenarios.* +3 ",
                r"Time by communicator\n.*\n  MPI_COMM_WORLD",
                "rank 0 waited .* for rank 1, over 3 messages",
                "waiting: .*yield.* CPU",
                "4 KiB to under 8 KiB +3 +0 +0 +14.6 KiB",
                "rank 1: unreceived message: 4 bytes from rank 0, tag 11",
                "rank 0: unfinished request: receive from rank 1, tag 12",
            )

    def test_the_report_finds_an_imbalance(self) -> None:
        self.assert_output(
            run_scenario("slow_rank", "-n 3 --report"),
            0,
            r"Imbalance: rank (\d).*\n +Move work from rank \1",
        )

    def test_the_report_has_the_hidden_and_exposed_time(self) -> None:
        self.assert_output(
            run_scenario("overlapped", "-n 2 --report"),
            0,
            "hidden behind computation .* on rank",
            "exposed in waits .* on rank",
        )

    def test_a_progress_thread_does_not_hide_a_deadlock(self) -> None:
        self.assert_output(
            run_scenario("watched_receive", "-n 2"),
            1,
            "deadlock",
            "rank 0: MPI_Barrier",
            "rank 1: MPI_Wait",
        )

    def test_the_report_has_the_sizes_of_collectives_and_one_sided_calls(self) -> None:
        self.assert_output(
            run_scenario("message_sizes", "-n 2 --report"),
            0,
            "total\n +4 B to under 8 B +0 +0 +2 +8 B\n +64 B to under 128 B +0 +8 +4 +1.07 KiB\n\n",
        )

    def run_size_sweep(self, options: str) -> str:
        status, report = run_scenario("size_sweep", f"--report {options}")
        self.assertEqual(status, 0, report)
        return report

    def assert_allreduce_rows(self, report: str, *expected: tuple[str, str, str]) -> None:
        rows = parse_table(report, "Collective algorithms", "allreduce")
        self.assertEqual(rows, list(expected), report)

    def test_the_report_names_algorithms_and_protocols_within_a_node(self) -> None:
        for setting, method in (("ring", "pipelined"), ("direct", "single_copy")):
            report = self.run_size_sweep(f"-n 2 -genv DUNLIN_COPY {setting}")
            # In so few calls, only the large one creates a shared-memory context.
            self.assert_allreduce_rows(
                report, ("recursive_doubling", "8 B to 64 B", "10"), ("flat", "1 MiB", "2")
            )
            self.assertEqual(
                parse_table(report, "Point-to-point protocols", "send"),
                [
                    ("self", "4 B", "1"),
                    ("eager", "8 B to 1 KiB", "3"),
                    ("rendezvous", "4 MiB", "1"),
                ],
                report,
            )
            self.assertEqual(
                parse_table(report, "Point-to-point protocols", "rendezvous transfer"),
                [("pipelined" if "CMA is denied" in report else method, "4 MiB", "1")],
                report,
            )

    @unittest.skipIf(os.environ.get("SANITIZERS"), "libfabric 1.17 leaks")
    def test_the_report_names_algorithms_and_protocols_across_nodes(self) -> None:
        report = self.run_size_sweep(f"-n 4 {MULTI_NODE_OPTIONS}")
        self.assert_allreduce_rows(
            report, ("knomial", "8 B to 64 B", "20"), ("rabenseifner", "1 MiB", "4")
        )
        sends = parse_table(report, "Point-to-point protocols", "send")
        self.assertIn(("eager", "8 B to 1 KiB", "3"), sends)
        self.assertIn(("rendezvous", "4 MiB", "1"), sends)
        self.assertNotEqual(parse_table(report, "Point-to-point protocols", "internal send"), [])

    def test_the_report_names_a_forced_algorithm(self) -> None:
        for algorithm in ("ring", "tree", "recursive_doubling"):
            report = self.run_size_sweep(f"-n 4 -genv DUNLIN_COLL_ALGORITHM allreduce:{algorithm}")
            self.assert_allreduce_rows(report, (algorithm, "8 B to 1 MiB", "24"))

    def test_the_report_explains_an_inapplicable_forced_algorithm(self) -> None:
        report = self.run_size_sweep("-n 2 -genv DUNLIN_COLL_ALGORITHM allreduce:two_level")
        self.assert_allreduce_rows(report, ("flat", "8 B to 1 MiB", "12"))
        self.assertIn("DUNLIN_COLL_ALGORITHM=allreduce:two_level: fallback to flat", report)

    def test_an_unknown_forced_algorithm_fails_initialization(self) -> None:
        status, output = run_scenario("size_sweep", "-n 2 -genv DUNLIN_COLL_ALGORITHM allreduce:x")
        self.assertNotEqual(status, 0)
        self.assertRegex(output, 'MPI_Init_thread.*unknown algorithm "x" for allreduce.*ring')

    def test_the_report_counts_messages_dropped_with_their_communicator(self) -> None:
        self.assert_output(
            run_scenario("freed_with_unreceived", "-n 2 --report"), 0, "dropped_messages +2\n"
        )

    def test_the_trace(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.assertEqual(
                run_scenario("profiled", f"-n 2 --trace {directory}/trace.json"), (0, "")
            )
            events = json.loads(Path(directory, "trace.json").read_text())["traceEvents"]
            self.assert_output(
                run_scenario("profiled", f"-n 2 --trace {directory}/no/t"), 0, "cannot write"
            )
        self.assertEqual(
            {(event["pid"], event["tid"]) for event in events}, {(100, 100), (101, 101)}
        )
        sends = [event for event in events if event["name"] == "MPI_Send" and event["pid"] == 101]
        receives = [event for event in events if event["name"] == "MPI_Recv"]
        self.assertEqual([event["args"] for event in receives], [{"peer": 1, "bytes": 5000}] * 3)
        for send, receive in zip(sends, receives, strict=True):
            self.assertLess(send["ts"], receive["ts"] + receive["dur"])
